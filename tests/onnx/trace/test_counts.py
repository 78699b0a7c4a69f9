"""One plan serves every count that is read back, 0 and 1 included. Each case's runs share one session."""

import numpy as np
from casekit import Case, Draw, check_cases, f32, i64

draw = Draw()
CLASSES, BOXES = 5, 12
WEIGHTS = {
    "half": np.float32(0.5),
    "zero": i64(0),
    "one": i64(1),
    "two": i64(2),
    "three": i64(3),
    "lead": i64(0, 1),
    "most": i64(99),
    "iou": f32(0.3),
    "flat": i64(-1),
    "w": draw.normal(4, 8),
    **{f"class{c}": np.int64(c) for c in range(CLASSES)},
}


def picture(counts):
    corners = draw.uniform(0, 9, BOXES, 2)
    passes = np.stack([draw.rng.permutation(BOXES) < count for count in counts])
    return {"boxes": np.hstack([corners, corners + 5]), "x": draw.uniform(0, 0.4, CLASSES, BOXES) + passes * f32(0.6)}


PICTURES = [picture(counts) for counts in [(0, 1, 5, 0, 2), (1, 0, 0, 12, 3), [0] * 5, [1] * 5, (7, 2, 3, 4, 9)]]
PICTURES += [picture(draw.sizes(0, 2, CLASSES)) for _ in range(40)]


def for_each_class(steps, plans):
    """`steps` makes y# from the scores s# and the boxes b# that pass."""
    body = """all# = Gather(x, class#) mask# = Greater(all#, half) n# = NonZero(mask#) t# = Transpose(n#)
              s# = GatherND(all#, t#) b# = GatherND(boxes, t#) """
    parts = " ".join((body + steps).replace("#", str(c)) for c in range(CLASSES))
    results = ", ".join(f"y{c}" for c in range(CLASSES))
    return Case(f"{parts} y = Concat<axis=0>({results})", *PICTURES, weights=WEIGHTS, plans=plans)


CASES = {
    "top": for_each_class("h# = Shape(s#) k# = Min(h#, three) v#, i# = TopK(s#, k#) y# = Gather(b#, i#)", 2),
    "slice": for_each_class("y# = Slice(b#, one, three)", 2),
    "broadcast": for_each_class("u# = Unsqueeze(s#, one) m# = Mul(b#, u#) y# = Reshape(m#, flat)", 2),
    "sum": for_each_class("y# = ReduceSum(b#, zero)", 2),
    "running-sum": for_each_class("y# = CumSum(s#, class0)", 2),
    "product": for_each_class("p# = MatMul(b#, w) y# = Softmax(p#)", 2),
    "product-over-the-count": for_each_class("r# = Transpose(b#) y# = MatMul(r#, b#)", 2),
    "scatter": for_each_class("m# = Neg(s#) y# = ScatterND(all#, t#, m#)", 2),
    "suppress": for_each_class(
        """b3# = Unsqueeze(b#, zero) s3# = Unsqueeze(s#, lead) kept# = NonMaxSuppression(b3#, s3#, most, iou)
           i# = Gather<axis=1>(kept#, class2) y# = Gather(b#, i#)""",
        3,
    ),
    # These depend on whether a count is 1, or 0. Seven plans for all classes are followed by a few for each.
    "squeeze": for_each_class(
        "q# = Squeeze(s#) h# = Shape(q#) f# = Cast<to=1>(h#) y# = Concat<axis=0>(f#, s#)", 7 + 4 * CLASSES
    ),
    "reverse": for_each_class("y# = Slice(s#, flat, zero, zero, flat)", 7 + 2 * CLASSES),
}

test_results = check_cases(CASES)
