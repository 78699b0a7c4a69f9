"""A model that misuses an operator is refused with what was expected and what came."""

import numpy as np
from casekit import Case, Draw, check_cases, f32, i32, i64

normal = Draw().normal
INPUTS = {"x": normal(2, 3), "image": normal(1, 3, 4, 4), "ints": i64(1, 7), "flags": np.array([True, False])}
WEIGHTS = {
    "five": i64(5),
    "zero": i64(0),
    "pair": i64(-1, -1),
    "four": normal(4),
    "kernel": normal(2, 2, 3, 3),
    "wide": normal(2, 3, 5, 5),
    "scales": f32(1, 1, -2, 2),
}
ERRORS = {
    "y = Add(x, ints)": "input 1: expected float32, got int64",
    "y = Add(x, four)": r"broadcast, got \[2,3\] and \[4\]",
    "y = Sqrt(ints)": "expected a float type, got int64",
    "y = Not(x)": "expected bool, got float32",
    "y = Mod(x, x)": "expected fmod=1",
    "y = Clip(x, four)": r"expected one element, got float32\[4\]",
    "y = MatMul(x, x)": r"inner sizes agree, got float32\[2,3\] and float32\[2,3\]",
    "y = Gemm<transB=1>(x, x, four)": r"broadcasts to \[2,2\], got float32\[4\]",
    "y = Conv(image, kernel)": r"got float32\[1,3,4,4\] and float32\[2,2,3,3\]",
    "y = Conv(image, wide)": "holds a window of 5",
    "y = Conv<group=0>(image, wide)": '"group": expected a positive',
    "y = ConvTranspose(image, kernel)": "expected weights",
    "y = MaxPool<kernel_shape=[2,2], strides=[0,1]>(image)": r'"strides": expected 2 sizes of at least 1, got \[0,1\]',
    "y = MaxPool<kernel_shape=[2]>(image)": '"kernel_shape": expected 2 sizes',
    'y = AveragePool<kernel_shape=[2,2], auto_pad="SAME">(image)': 'expected one of NOTSET, .*got "SAME"',
    "y = Reshape(x, five)": r"as many elements as float32\[2,3\], got \[5\]",
    "y = Reshape(x, pair)": "at most one -1",
    "y = Transpose<perm=[0,0]>(x)": "distinct axes",
    "y = Softmax<axis=2>(x)": "expected an axis from -2 to 1, got 2",
    "y = Squeeze(x, zero)": "expected size 1 along axis 0",
    "y = Concat<axis=0>(x, four)": "differ only along axis 0",
    "y = Expand(x, pair)": "no negative size",
    "y = Tile(x, five)": r"expected shape \[2\]",
    "y, z = Split(x, ints)": r"lengths that sum to 2, got \[1,7\]",
    "y = Slice(x, zero, five, zero, zero)": "steps other than 0",
    "y = Pad(x, pair)": "expected 4 pads, got 2",
    "y = Range(zero, five, zero)": "step other than 0",
    "y = Gather(x, five)": "indices from -2 to 1, got 5",
    "y = Gather(x, ints)": "indices from -2 to 1, got 7",
    "y = GatherND(x, ints)": "indices from -3 to 2, got 7",
    "y = Gather(x, flags)": "expected int32 or int64, got bool",
    "y, z = TopK(x, five)": "k from 0 to 3, got 5",
    'y = Resize(image, "", scales)': "positive scales",
    "y = Resize(image)": "either scales or sizes, got neither",
    "y = DepthToSpace<blocksize=2>(image)": "channel count to be a multiple of 4, got 3",
    "y = BatchNormalization(image, four, four, four, four)": r"expected shape \[3\], got float32\[4\]",
    "y = LayerNormalization(x, four)": "broadcast to float32",
    'y = Einsum<equation="ij,jk">(x)': "expected 2 inputs",
    'y = Einsum<equation="ij->k">(x)': "output letters that the inputs use",
    "y = Det(x)": "square matrices",
    "y = LSTM(x, x, x)": "expected rank 3",
    "s = SequenceConstruct(x) y = SequenceAt(s, five)": "within a sequence of 1, got 5",
    "y = DequantizeLinear<axis=0>(ints, four)": r"expected shape \[2\]",
}
CASES = {
    f"{i}-{body.split('= ')[-1].split('(')[0].split('<')[0]}": Case(body, INPUTS, weights=WEIGHTS, error=error)
    for i, (body, error) in enumerate(ERRORS.items())
}

GROUPED = "y, k, v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1, do_rotary=1>(x, x, x, past, past, last, total, table, table)"
for name, (past, last, total, error) in {
    "cache-of-wrong-shape": (
        normal(1, 2, 2, 16),
        2,
        3,
        r"input 3: expected shape \[1,1,2,16\], got float32\[1,2,2,16\]",
    ),
    "cache-too-short": (normal(1, 1, 2, 16), 3, 4, "total length from 1 to 3"),
    "past-position-table": (normal(1, 1, 4, 16), 4, 5, "at most 4 tokens, the rows of the position table, got 5"),
    "lengths-disagree": (normal(1, 1, 2, 16), 3, 3, "expected seqlens_k from 0 to 2, got 3"),
}.items():
    inputs = {"x": normal(1, 1, 16), "past": past, "last": i32(last), "total": i32(total)}
    CASES[name] = Case(GROUPED, inputs, weights={"table": normal(4, 8)}, error=error)

test_case = check_cases(CASES)
