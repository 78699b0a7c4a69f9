"""The cases of ONNX's backend tests that do not pass as they are stored."""

import re

# The cases that are refused, and what the error must say.
REFUSED = {
    r"(image_decoder|regex_full_match|string_concat|string_split|strnorm|gradient_of).*": "unsupported operators",
    r"identity_(opt|sequence)|if_(opt|seq)|loop13_seq|loop16_seq_none|(sequence_(insert|map)|split_to_sequence)_.*"
    r"|optional_get_element_(optional_.*|sequence)|optional_has_element_(empty_optional|optional|tensor)_input": (
        "inputs and outputs must be tensors"
    ),
}
# These hold NumPy's random numbers. test_random.py checks the distributions.
RANDOM = r"bernoulli.*|training_dropout(_default)?(_mask)?"
# The stored results of these are at fault, so test_onnx_suite.py has a test for each.
SATURATING = [f"test_qlinearmatmul_{rank}_int8_{scale}" for rank in ("2D", "3D") for scale in ("float16", "float32")]
NOISY = ["test_dft_inverse", "test_dft_inverse_opset19"]
MISSING_EPSILON = "test_adam_multiple"
# ONNX corrected these after 1.21, at the same opsets, to what ONNX Runtime gives.
CORRECTED = (
    r"resize_downsample_scales_(cubic|linear)_align_corners|maxunpool_export_with_output_shape"
    r"|attention_.*qk_matmul_(bias|softcap)(_[34]d_mask(_causal)?)?"
)


def matches(pattern, folder):
    return re.fullmatch(f"test_({pattern})", folder.name)
