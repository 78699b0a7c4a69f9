import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

# Three processes share 100 MB, and two of them fill 50 MB more. One of those has lost its parent.
PROGRAM = """
import os, time
shared = b"x" * 100_000_000
reading, writing = os.pipe()
for is_orphan in (False, True):
    if not os.fork():
        if is_orphan and os.fork():
            os._exit(0)
        own = b"y" * 50_000_000
        os.write(writing, b".")
        os.close(writing)
        time.sleep(3)
        os._exit(0)
os.close(writing)
while os.read(reading, 1):
    pass
time.sleep(2)
os._exit(3)
"""


def measure(*command: str) -> subprocess.CompletedProcess[str]:
    tool = Path(__file__).parents[2] / "tools/measure.py"
    return subprocess.run([sys.executable, tool, *command], capture_output=True, text=True)


def test_every_process_counts_and_shared_memory_counts_once() -> None:
    done = measure(sys.executable, "-c", PROGRAM)
    assert done.returncode == 3
    (peak,) = re.findall(r"peak memory: (\S+) GB", done.stderr)
    assert 0.2 <= float(peak) < 0.25


def test_a_missing_program_is_named() -> None:
    done = measure("no-such-program")
    assert done.returncode == 2
    assert "cannot run no-such-program" in done.stderr
