"""Each attribute in the schemas of each opset is honoured or refused."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
from attribute_examples import examples_by_operator, schemas
from casekit import kiln_test, onnx_runtime
from onnx import AttributeProto

# What no result depends on, as Operator.attribute, or Operator.attribute-version.
WITHOUT_EFFECT = {
    r".*\.consumed_inputs|LinearAttention\.chunk_size|TreeEnsemble\w*\.nodes_hitrates\w*": "a hint for speed",
    r"LinearClassifier\.multi_class|SVMRegressor\.post_transform": "ONNX Runtime passes over it",
    r"(GRU|LSTM|RNN)\.output_sequence|Gemm\.broadcast|TopK\.sorted": "what it permits is always permitted",
    r"Dropout\.ratio-(7|10)": "these versions have no training mode",
    r"Optional\.type|SequenceEmpty\.dtype": "the type of what has no elements",
    r"(GroupNormalization|Range)\.stash_type|Attention\.softmax_precision": "arithmetic is float32",
}
# Where ONNX Runtime is no oracle.
OWN_RESULTS = {
    r"(Bernoulli|Dropout|Multinomial|Random\w+)\..*": "random numbers",
    r"TopK\.sorted": "0 allows any order",
    r"CastLike\.round_mode": "it ignores this",
    r"BlackmanWindow\.output_datatype": "an integer type truncates the peak of 1 with or without its rounding error",
    r"TreeEnsemble\.post_transform": "it swaps the standard's SOFTMAX and LOGISTIC",
}


@dataclass
class Attribute:
    """Of one version of an operator. The examples are at that version, and those that set it come first."""

    operator: str
    version: int
    definition: Any
    examples: list = field(repr=False)

    def __str__(self):
        return f"{self.operator}.{self.definition.name}-{self.version}"

    def is_among(self, patterns):
        return any(re.fullmatch(rf"({pattern})(-\d+)?", str(self)) for pattern in patterns)


@pytest.fixture(scope="module")
def attributes(cases):
    examples = examples_by_operator(cases)
    found = []
    for schema in schemas():
        known = examples[schema.domain, schema.name] if schema.attributes else []
        fitted = [example.fitted_to(schema) for example in known]
        for name, definition in schema.attributes.items():
            chosen = sorted(fitted, key=lambda example: example.attribute(name) is None)
            found.append(Attribute(schema.name, schema.version, definition, chosen))
    return found


def unread(attributes, tried, folder):
    """An operator that reads an attribute refuses a value of the wrong type, by name."""
    folder.mkdir()
    probes = {}
    for attribute in attributes:
        wrong = [1] if int(attribute.definition.type) == AttributeProto.STRING else "wrong"
        for number, example in enumerate(attribute.examples[tried]):
            probes[name := f"{attribute}-{number}"] = attribute
            example.having(**{attribute.definition.name: wrong}).save(folder / name)
    outcomes = kiln_test([folder], "reference")
    read = {str(a) for name, a in probes.items() if f'attribute "{a.definition.name}"' in outcomes[name].detail}
    return [attribute for attribute in attributes if str(attribute) not in read]


def test_every_attribute_is_read(attributes, tmp_path):
    assert len(attributes) > 1000
    suspects = unread(attributes, slice(1), tmp_path / "first")
    assert all(any(attribute.is_among([pattern]) for attribute in suspects) for pattern in WITHOUT_EFFECT)
    suspects = [attribute for attribute in suspects if not attribute.is_among(WITHOUT_EFFECT)]
    # Some attributes matter only beside others, or with certain inputs.
    ignored = [str(attribute) for attribute in unread(suspects, slice(1, None), tmp_path / "others")]
    assert not ignored, ", ".join(ignored)


def values_to_try(definition):
    """None leaves the attribute to its default."""
    kind = int(definition.type)
    if kind == AttributeProto.FLOAT:
        return [None, 0.25]
    if kind == AttributeProto.STRING:
        return [None, *sorted(set(re.findall(r"""["'`](\w+)["'`]""", definition.description)))]
    # ONNX Runtime divides by counts without checking them.
    if kind == AttributeProto.INT and not re.search("group|heads|num_|size", definition.name):
        return [None, 0, 1, 2]
    return [None]


def test_no_value_gives_another_result_than_on_onnx_runtime(attributes, tmp_path):
    for attribute in attributes:
        if not attribute.examples or attribute.is_among(OWN_RESULTS):
            continue
        for value in values_to_try(attribute.definition):
            changed = attribute.examples[0].having(**{attribute.definition.name: value})
            try:
                (results,) = onnx_runtime(changed.model, [changed.inputs])
            except Exception:  # The value is invalid, or ONNX Runtime lacks the opset.
                continue
            if all(isinstance(result, np.ndarray) for result in results):
                changed.save(tmp_path / f"{attribute}-{value}", results)
    outcomes = kiln_test([tmp_path], "reference")
    assert sum(outcome.verdict == "ok" for outcome in outcomes.values()) > 1000
    wrong = [name + outcome.detail for name, outcome in outcomes.items() if outcome.verdict == "WRONG"]
    assert not wrong, "\n".join(wrong)
