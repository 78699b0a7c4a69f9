from dataclasses import dataclass, replace

import pytest
from casekit import DEVICE_PROFILES
from graph_check import Kiln
from random_graphs import ROOT, check, draw

KILN = (str(ROOT / "build/native/kiln"),)


@dataclass(frozen=True)
class KilnWithAFault(Kiln):
    """Takes each Relu for an Abs wherever it should run a case on the GPU."""

    def failures(self, cases):
        def faulty(case):
            steps = [replace(step, op_type="Abs") if step.op_type == "Relu" else step for step in case.graph.steps]
            return replace(case, graph=replace(case.graph, steps=steps))

        return super().failures([faulty(case) for case in cases])


def test_the_gpu_agrees_with_the_reference(tmp_path):
    failures = check(Kiln(KILN), tmp_path, range(40))
    assert not failures, "\n".join(map(str, failures))


@pytest.mark.slow
def test_the_gpu_agrees_where_tensors_are_split(tmp_path):
    # Smaller pages mean thousands of pipelines, so those are left to the CPU's test.
    failures = check(Kiln(KILN, ("--default-limits", "--binding-limit=2048")), tmp_path, range(41, 64))
    assert not failures, "\n".join(map(str, failures))


@pytest.mark.slow
def test_both_agree_where_small_tensors_count_as_large(tmp_path):
    failures = check(Kiln(KILN, ("--low-thresholds",)), tmp_path, range(100, 160))
    failures += check(Kiln(KILN, ("--low-thresholds", "--backend=cpu")), tmp_path, range(200, 500))
    assert not failures, "\n".join(map(str, failures))


@pytest.mark.slow
@pytest.mark.parametrize("profile", DEVICE_PROFILES)
def test_each_profile_agrees(tmp_path, profile):
    first = 1000 + 10 * DEVICE_PROFILES.index(profile)
    kiln = Kiln(KILN, ("--low-thresholds", f"--device-profile={profile}"))
    failures = check(kiln, tmp_path, range(first, first + 10))
    assert not failures, "\n".join(map(str, failures))


def test_the_cpu_agrees_with_the_reference(tmp_path):
    failures = check(Kiln(KILN, ("--backend=cpu", "--threads=3")), tmp_path, range(200))
    failures += check(Kiln(KILN, ("--backend=cpu", "--binding-limit=512")), tmp_path, range(40, 70))
    assert not failures, "\n".join(map(str, failures))


def test_a_seed_gives_one_graph():
    assert draw(7).to_onnx() == draw(7).to_onnx() != draw(8).to_onnx()


def test_a_fault_is_found_and_shrunk_to_its_node(tmp_path):
    failures = check(KilnWithAFault(KILN, ("--backend=reference",)), tmp_path, range(30))
    assert failures
    for failure in failures:
        assert failure.cause.startswith("Relu: WRONG")
        assert (failure.folder / "test_data_set_0/output_0.pb").exists()
