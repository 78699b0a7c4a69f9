#pragma once

#include "onnx/read/model.h"

// What is newer than Kiln may have changed its meaning, so it is refused and never guessed at.
namespace kiln::onnx {

void require_known_opset(std::string_view domain, int version);

/// The operators of com.microsoft gain inputs and attributes with no change of version. This names one that the node
/// uses and Kiln does not know, as in `attribute "mode"`, or is empty.
std::string unknown_addition(const NodeProto& node);

}  // namespace kiln::onnx
