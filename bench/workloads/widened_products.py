"""Most processors lack float16 products, and PyTorch's stand-ins take over ten minutes to trace Stable Diffusion."""

from functools import cache, partial

import torch

PRODUCTS = ("_slow_conv2d_forward", "addmm", "mm", "bmm")


def in_float32(
    kernel: torch._C._SafeKernelFunction, keys: object, *args: torch.Tensor, **kwargs: object
) -> torch.Tensor:
    if args[0].dtype != torch.float16:
        return kernel.call_boxed(keys, *args, **kwargs)
    return kernel.call_boxed(keys, *(x.float() if torch.is_tensor(x) else x for x in args), **kwargs).half()


@cache  # The replacements last only as long as their library.
def widen_products() -> torch.library.Library:
    """Replaces the CPU's kernels, below the tracer, so that the graph stays as it was."""
    library = torch.library.Library("aten", "IMPL")
    for name in PRODUCTS:
        kernel = torch.library.get_kernel(f"aten::{name}", "CPU")
        library.impl(name, partial(in_float32, kernel), "CPU", with_keyset=True)
    return library
