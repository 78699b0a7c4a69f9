"""For each version of each supported operator, small models with one such node. Most come from ONNX's node tests."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from casekit import Case, Draw, f32, i64
from onnx import AttributeProto, helper, numpy_helper
from onnx_cases import write_data
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

PAGE = (Path(__file__).parents[2] / "docs/reference/operators.md").read_text()
LISTED = PAGE[PAGE.index("## ai.onnx\n") : PAGE.index("## com.microsoft")]
SUPPORTED = {*re.findall(r"`(\w+)`", LISTED), "If", "Loop", "Scan", "SequenceMap", "FlexAttention"}

draw = Draw()
IMAGE = {"x": draw.normal(2, 3, 4, 5)}
WORDS = np.array(["a", "b"], object)
MACHINE = "kernel_params=[0.5, 0.1, 2.0], support_vectors=[1.0, 0.0, -1.0, 0.5], coefficients=[1.0, -1.0], rho=[0.1]"


def tree(votes):
    return f"""nodes_treeids=[0, 0, 0], nodes_nodeids=[0, 1, 2], nodes_featureids=[1, 0, 0], nodes_values=[0.1, 0.0, 0.0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids=[1, 0, 0], nodes_falsenodeids=[2, 0, 0],
        {votes}_treeids=[0, 0], {votes}_nodeids=[1, 2], {votes}_ids=[0, 0], {votes}_weights=[0.25, 0.75]"""


# For what ONNX's tests lack.
WRITTEN = [
    *(
        Case(body, IMAGE)
        for body in (
            "y = Affine(x)",
            "y = Crop<border=[1, 0, 1, 0]>(x)",
            "y = Dropout<is_test=0>(x)",
            "y = GlobalLpPool(x)",
            "y = ImageScaler<bias=[1.0, 2.0, 3.0]>(x)",
            "y = Pad<paddings=[0, 0, 1, 1, 0, 0, 1, 1]>(x)",
            "y = ParametricSoftplus<alpha=1.0, beta=1.0>(x)",
            "y = RandomNormal<shape=[2]>()",
            "y = RandomNormalLike(x)",
            "y = RandomUniform<shape=[2]>()",
            "y = RandomUniformLike(x)",
            "s = Constant<value_floats=[1.0, 1.0, 2.0, 2.0]>() y = Resize(x, s)",
            "y = Scale(x)",
            "y = ScaledTanh<alpha=1.0, beta=1.0>(x)",
            "y = Upsample<height_scale=2.0, width_scale=2.0>(x)",
            "s = SplitToSequence(x) y = ConcatFromSequence<axis=0>(s)",
            "s = SequenceConstruct(x) t = SequenceMap<body=g (a) => (b) { b = Neg(a) }>(s) y = SequenceLength(t)",
        )
    ),
    *(
        Case(f"y = {name}<broadcast=1, axis=1>(x, b)", {**IMAGE, "b": draw.normal(3)})
        for name in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Pow", "Sub")
    ),
    *(
        Case(f"y = {name}<broadcast=1, axis=1>(x, b)", {"x": IMAGE["x"] > 0, "b": draw.normal(3) > 0})
        for name in ("And", "Or", "Xor")
    ),
    *(
        Case(f"y = Constant<{value}>()")
        for value in ("value_int=1", "value_ints=[1]", "value_float=1.0", "value_floats=[1.0]")
    ),
    Case('like = Cast<to=24>(x) p = CastLike<round_mode="up">(x, like) y = Cast<to=1>(p)', IMAGE),
    Case("y = MaxRoiPool<pooled_shape=[2, 2]>(x, r)", {**IMAGE, "r": f32(1, 0, 0, 2, 2)[None]}),
    Case(
        """y = TfIdfVectorizer<mode="TFIDF", min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0],
        ngram_indexes=[0, 1], pool_int64s=[3, 4], weights=[0.5, 2.0]>(x)""",
        {"x": i64(3, 4, 4)},
    ),
    Case("y = ai.onnx.ml.LabelEncoder<keys_tensor=int64[1] {1}, values_tensor=int64[1] {2}>(x)", {"x": i64(1, 2)}),
    Case("y = Multinomial(x)", {"x": draw.normal(2, 3)}),
    Case("y = SimplifiedLayerNormalization(x, s)", {**IMAGE, "s": draw.normal(5)}),
    Case("y = ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(x)", {"x": draw.normal(2, 3)}),
    Case("y = ai.onnx.ml.LabelEncoder<keys_int64s=[1], values_floats=[2.0]>(x)", {"x": i64(1, 2)}),
    Case("y = ai.onnx.ml.LabelEncoder<keys_floats=[1.0], values_int64s=[2]>(x)", {"x": f32(1, 2)}),
    Case('y = Constant<value_string="a">()'),
    Case('y = Constant<value_strings=["a"]>()'),
    Case(
        """y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0],
        ngram_indexes=[0], pool_strings=["a"]>(x)""",
        {"x": WORDS},
    ),
    *(
        Case(f"y = ai.onnx.ml.{node}(x)", {"x": x})
        for x in (WORDS, i64(0, 1))
        for node in (
            'CategoryMapper<cats_strings=["a"], cats_int64s=[1]>',
            'LabelEncoder<classes_strings=["a"]>',
            'LabelEncoder<keys_strings=["a"], values_strings=["b"]>',
        )
    ),
    Case("y = ai.onnx.ml.Imputer<imputed_value_int64s=[5]>(x)", {"x": i64(0, 1)}),
    *(
        Case(f"{outputs} = ai.onnx.ml.{node}(x)", {"x": draw.normal(4, 2)}, outputs=outputs)
        for outputs, node in (
            ("y", "FeatureVectorizer<inputdimensions=[2]>"),
            ("y", "Imputer<imputed_value_floats=[5.0]>"),
            ("y", "LinearRegressor<coefficients=[1.0, 2.0], intercepts=[0.5]>"),
            ("y", "Normalizer"),
            ("y", "OneHotEncoder<cats_int64s=[-2, -1, 0, 1, 2]>"),
            ("y", f"SVMRegressor<{MACHINE}, n_supports=2>"),
            ("y", f"TreeEnsembleRegressor<{tree('target')}, n_targets=1>"),
            ("y", "ZipMap<classlabels_int64s=[0, 1]>"),
            (
                "l, y",
                "LinearClassifier<coefficients=[1.0, 2.0, -1.0, 0.5], intercepts=[0.5, 0.0], classlabels_ints=[0, 1]>",
            ),
            (
                "l, y",
                f"SVMClassifier<{MACHINE}, vectors_per_class=[1, 1], classlabels_ints=[0, 1], prob_a=[-2.0], prob_b=[0.1]>",
            ),
            ("l, y", f"TreeEnsembleClassifier<{tree('class')}, classlabels_int64s=[0, 1]>"),
        )
    ),
]


@dataclass(frozen=True)
class Schema:
    domain: str
    name: str
    version: int
    attributes: dict
    input_count: int
    output_count: int


def schemas():
    """ONNX's, and those that only ONNX Runtime still has in ONNX's domain, such as the first MeanVarianceNormalization."""
    found = {}
    for s in [*(s for s in get_all_operator_schema() if not s.domain), *onnx.defs.get_all_schemas_with_history()]:
        if s.name in SUPPORTED:
            key = s.domain, s.name, s.since_version
            found[key] = Schema(*key, dict(s.attributes), s.max_input, s.max_output)
    return [found[key] for key in sorted(found)]


@dataclass
class Example:
    model: onnx.ModelProto
    inputs: dict
    position: int = 0

    @property
    def node(self):
        return self.model.graph.node[self.position]

    def copy(self):
        return Example(onnx.ModelProto.FromString(self.model.SerializeToString()), self.inputs, self.position)

    def attribute(self, name):
        return next((helper.get_attribute_value(a) for a in self.node.attribute if a.name == name), None)

    def having(self, **values):
        """With these attributes, or without those that are None."""
        changed = self.copy()
        kept = [a for a in self.node.attribute if a.name not in values]
        del changed.node.attribute[:]
        changed.node.attribute.extend(
            kept + [helper.make_attribute(*pair) for pair in values.items() if pair[1] is not None]
        )
        return changed

    def fitted_to(self, schema):
        """At that version: what it lacks is left out, and inputs become the attributes that they once were."""
        values = {a.name: None for a in self.node.attribute if a.name not in schema.attributes}
        if len(self.node.input) > schema.input_count:
            formal = onnx.defs.get_schema(schema.name, domain=schema.domain).inputs
            for parameter, name in list(zip(formal, self.node.input))[schema.input_count :]:
                if name in self.inputs and (former := schema.attributes.get(parameter.name.lower())):
                    listed = self.inputs[name].ravel().tolist()
                    is_list = int(former.type) in (AttributeProto.INTS, AttributeProto.FLOATS)
                    values[former.name] = (listed or None) if is_list else listed[0]
        fitted = self.having(**values)
        del fitted.node.input[schema.input_count :]
        del fitted.model.graph.output[schema.output_count :]
        del fitted.node.output[schema.output_count :]
        for output in fitted.model.graph.output:
            output.ClearField("type")
        next(entry for entry in fitted.model.opset_import if entry.domain == schema.domain).version = schema.version
        return fitted

    def save(self, folder, outputs=()):
        folder.mkdir()
        onnx.save(self.model, folder / "model.onnx")
        scale = max((np.abs(a[np.isfinite(a)]).max(initial=0) for a in outputs if a.dtype.kind == "f"), default=0)
        write_data(folder, [self.inputs.values()], [outputs], 1e-3, 1e-5 * float(scale))


def examples_by_operator(cases):
    """The smallest first."""
    found = defaultdict(list)
    for case in WRITTEN:
        model = case.model(case.body, case.runs, {})
        for position, node in enumerate(model.graph.node):
            found[node.domain, node.op_type].append(Example(model, case.runs[0], position))
    for case in sorted(cases, key=lambda case: case.model.ByteSize()):
        graph = case.model.graph
        if len(graph.node) == 1 and all(v.type.HasField("tensor_type") for v in [*graph.input, *graph.output]):
            given = [numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else a for a in case.data_sets[0][0]]
            inputs = {value.name: np.asarray(a) for value, a in zip(graph.input, given)}
            if all(a.dtype.kind not in "OU" and a.size < 5000 for a in inputs.values()):
                found[graph.node[0].domain, graph.node[0].op_type].append(Example(case.model, inputs))
    return found
