"""Runs a command on Linux, and prints its wall time, its processor time and the peak memory of all its processes.

    python3 tools/measure.py make test

Memory is the sum of the proportional set sizes (PSS), which counts a shared page once. It is sampled twice a second.
This file needs only Python's standard library.
"""

import argparse
import ctypes
import os
import resource
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

INTERVAL_S = 0.5
PR_SET_CHILD_SUBREAPER = 36


def descendants(root: int) -> Iterator[tuple[int, str]]:
    """The id and the name of each process below `root`."""
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            head, _, tail = Path("/proc", pid, "stat").read_text(errors="replace").rpartition(")")
            children[int(tail.split()[1])].append((int(pid), head.partition("(")[2]))
    waiting = children[root]
    while waiting:
        child, name = waiting.pop()
        yield child, name
        waiting += children[child]


def memory_by_program() -> Counter[str]:
    """In bytes. A process may end while it is read."""
    sizes: Counter[str] = Counter()
    for pid, name in descendants(os.getpid()):
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            sizes[name] += sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
    return sizes


def reap() -> dict[int, int]:
    """The exit status of each child that has ended."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    # Chromium's helpers outlive their parents. This makes them children of this process, so that they still count.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    start = time.monotonic()
    try:
        command = os.posix_spawnp(options.program, [options.program, *options.arguments], os.environ)
    except OSError as error:
        parser.error(f"cannot run {options.program}: {error.strerror}")
    peak: Counter[str] = Counter()
    peak_s = 0.0
    while (status := reap().get(command)) is None:
        if (sample := memory_by_program()).total() > peak.total():
            peak, peak_s = sample, time.monotonic() - start
        time.sleep(INTERVAL_S)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    largest = ", ".join(f"{name} {size / 1e9:.2f}" for name, size in peak.most_common(4))
    print(f"wall time: {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(f"processor time: {usage.ru_utime + usage.ru_stime:.0f} s", file=sys.stderr)
    print(f"peak memory: {peak.total() / 1e9:.2f} GB, after {peak_s:.0f} s ({largest})", file=sys.stderr)
    # As a shell reports a signal.
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
