#pragma once

#include "onnx/read/model.h"

namespace kiln::onnx {

/// ZipMap gives its matrix as it is. This declares each output that comes from one as such, with its columns' labels.
void declare_zip_maps(const GraphProto& graph, std::vector<ValueInfo>& outputs);

}  // namespace kiln::onnx
