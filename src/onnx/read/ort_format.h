#pragma once

#include "onnx/read/model.h"
#include "onnx/read/wire.h"

// ONNX Runtime's own format, .ort: an optimised ONNX model as a flatbuffer.
namespace kiln::onnx {

bool is_ort_format(Window& window);
ModelProto read_ort_model(Window& window);

}  // namespace kiln::onnx
