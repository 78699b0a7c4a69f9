"""What the tests of sparse attention and of its indexers share."""

import numpy as np
from casekit import Case, attributes


def normalized(x, scale):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * scale


def rotated(x, cos, sin, offset=0, interleaved=False):
    """The tables have a column for each element."""
    half, y = len(cos) // 2, x.copy()
    part = x[..., offset : offset + len(cos)]
    if interleaved:
        turned = np.stack([-part[..., 1::2], part[..., ::2]], -1).reshape(part.shape)
    else:
        turned = np.concatenate([-part[..., half:], part[..., :half]], -1)
    y[..., offset : offset + len(cos)] = part * cos + turned * sin
    return y


def case_of(op, inputs, outputs, runs, reference, settings, weights, **limits):
    """`_` leaves an input or an output out. The reference gets the inputs that the node has, by name."""
    names = inputs.split(", ")
    listed = ", ".join('""' if name == "_" else name for name in names)

    def oracle(_, runs):
        results = [reference({n: a for n, a in (weights | run).items() if n in names}, settings) for run in runs]
        return [[np.float32(a) if a.dtype.kind == "f" else np.int32(a) for a in result] for result in results]

    unnamed = outputs.replace("_", '""')
    body = f"{unnamed} = com.microsoft.{op}{attributes(**settings)}({listed})"
    runs = [{name: a for name, a in run.items() if name in names} for run in runs]
    used = {name: a for name, a in weights.items() if name in names}
    return Case(body, *runs, weights=used, outputs=outputs.replace("_, ", ""), oracle=oracle, **limits)
