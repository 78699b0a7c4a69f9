#pragma once

#include "base/task.h"
#include "kiln/kiln.h"
#include "onnx/trace/tracer.h"

namespace kiln::runtime {

/// An input to trace with before any run: on the GPU, so that its values are unknown.
onnx::LiveValue placeholder_input(DType dtype, onnx::Ints dims);

/// Makes a session on the options' one back end, compiles its first segment if the input shapes are all static, or a
/// decoder's plans, and uploads the other weights as they are.
Task<Session> load(onnx::ModelProto model, const SessionOptions& options);

}  // namespace kiln::runtime
