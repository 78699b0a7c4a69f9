"""Times workloads in PyTorch on CUDA, as a yardstick for the card: `python cuda_limit.py NAME...`.

eager_ms includes the upload of the first input and the read-back of the first output, as onnxruntime-web's figures do.
graph_ms is the same work replayed as a CUDA graph. TF32 is off; float16 uses the tensor cores.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
from export import prepare


def median_ms(step: Callable[[], object]) -> float:
    times = []
    for _ in range(25):
        start = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - start))
    return round(statistics.median(times[5:]), 3)


def measure(name: str) -> dict[str, object]:
    work, expected, _ = prepare(name)
    torch.backends.cudnn.benchmark = True
    inputs = list(work.inputs.values())
    host = inputs[0].cpu()

    def run() -> torch.Tensor:
        result = work.model(*inputs)
        return result[0] if isinstance(result, tuple) else result

    row: dict[str, object] = {"name": name, "eager_ms": median_ms(lambda: (inputs[0].copy_(host), run().cpu()))}
    row["error"] = f"{float((run().float() - expected).norm() / expected.norm()):.2g}"
    try:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = run()
        row["graph_ms"] = median_ms(lambda: (inputs[0].copy_(host), graph.replay(), output.cpu()))
    except RuntimeError as error:
        row["graph_error"] = str(error)[:80]
    return row


if __name__ == "__main__":
    for workload in sys.argv[1:]:
        print(json.dumps(measure(workload)), flush=True)
