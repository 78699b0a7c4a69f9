#pragma once

#include <string_view>

namespace kiln::onnx {

/// What a file that was mistaken for a model is, going by its first bytes, as in "an HTML page". Empty if unknown.
std::string_view recognise_other_file(std::string_view head);

}  // namespace kiln::onnx
