"""These tests run on the installed wheel, in an environment outside the checkout: see `make test-wheel`."""

import os
from pathlib import Path

import pytest

# A wheel does not know of the checkout's software adapter.
(LAVAPIPE,) = (Path(__file__).parents[2] / ".env/share/vulkan/icd.d").glob("lvp_icd.*.json")
os.environ["VK_DRIVER_FILES"] = str(LAVAPIPE)


@pytest.fixture(params=["WebGpuExecutionProvider", "CPUExecutionProvider"])
def providers(request):
    return [request.param]
