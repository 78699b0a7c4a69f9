"""Operators that only older exporters write, against ONNX Runtime."""

from casekit import Case, Draw, check_cases

draw = Draw()
IMAGE = {"x": draw.normal(2, 3, 6, 7)}
CASES = {
    name: Case(f"y = {node}(x)", IMAGE, opset=8)
    for name, node in {
        "Affine": "Affine<alpha=0.5, beta=2.0>",
        "Crop-borders": "Crop<border=[1, 2, 3, 0]>",
        "Crop-sizes": "Crop<border=[1, 2, 0, 0], scale=[3, 5]>",
        "ImageScaler": "ImageScaler<scale=0.25, bias=[1.0, 2.0, 3.0]>",
        "ParametricSoftplus": "ParametricSoftplus<alpha=0.5, beta=2.0>",
        "Scale": "Scale<scale=1.5>",
        "ScaledTanh": "ScaledTanh<alpha=0.5, beta=2.0>",
    }.items()
}
CASES["Crop-outside"] = Case(
    "y = Crop<border=[4, 0, 4, 0]>(x)", IMAGE, opset=8, error=r"a crop within float32\[2,3,6,7\]"
)
CASES["GridSample"] = Case(
    "y = com.microsoft.GridSample(x, grid)", {**IMAGE, "grid": draw.uniform(-1.2, 1.2, 2, 4, 5, 2)}
)
CASES["TransposeMatMul"] = Case("y = com.microsoft.TransposeMatMul<alpha=0.5, transA=1>(x, x)", IMAGE)
CASES["Trilu"] = Case("y = com.microsoft.Trilu<upper=0>(x)", IMAGE)

test_superseded = check_cases(CASES)
