import warnings

import pytest
from onnx.backend.test.case.node import collect_testcases


@pytest.fixture(scope="session")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)
