"""What is newer than Kiln is refused, since its meaning may have changed."""

import re
from pathlib import Path

import onnx
import pytest
from onnx_cases import kiln, normal, parse, refusal
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

PAGE = (Path(__file__).parents[3] / "docs/reference/operators.md").read_text()
LISTED = set(re.findall(r"`(\w+)`", PAGE.split("## com.microsoft")[1].split("|")[0]))
# ONNX Runtime lets this one have any attribute.
SCHEMAS = [
    s for s in get_all_operator_schema() if s.domain == "com.microsoft" and s.name in LISTED - {"DynamicQuantizeLSTM"}
]


def test_a_newer_opset_is_refused(tmp_path):
    model = parse("g (float[2] x) => (y) { y = Relu(x) }", opset=30)
    assert "version 30 of the operator set ai.onnx, and the newest that Kiln knows is 29" in refusal(
        tmp_path, model, [normal(2)]
    )


def unsupported(folder, extra_inputs=0, extra_attributes=()):
    """What loading says of a model with one node of each operator, with all the inputs and attributes of its schema."""
    model = parse("g (float[2] x) => (y) { y = Unheard(x) }")
    for schema in SCHEMAS:
        inputs = ["x"] * (min(schema.max_input, 30) + extra_inputs)
        settings = dict.fromkeys([*schema.attributes, *extra_attributes], 1)
        model.graph.node.append(
            onnx.helper.make_node(schema.name, inputs, [schema.name], domain=schema.domain, **settings)
        )
    onnx.save(model, folder / "model.onnx")
    return set(re.search(r"unsupported operators: (.*)", kiln("inspect", folder / "model.onnx"))[1].split(", ")) - {
        "Unheard"
    }


@pytest.mark.parametrize("notes", [(), ("__note",)])
def test_all_that_onnx_runtime_defines_is_known(tmp_path, notes):
    assert len(SCHEMAS) > 40
    assert unsupported(tmp_path, extra_attributes=notes) == set()


def test_a_new_attribute_is_refused(tmp_path):
    expected = {f'com.microsoft.{schema.name} with attribute "new"' for schema in SCHEMAS}
    assert unsupported(tmp_path, extra_attributes=["new"]) == expected


def test_a_new_input_is_refused(tmp_path):
    expected = {f"com.microsoft.{s.name} with input {s.max_input}" for s in SCHEMAS if s.max_input < 30}
    assert unsupported(tmp_path, extra_inputs=1) == expected
