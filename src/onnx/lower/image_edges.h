#pragma once

#include "onnx/lower/program.h"

namespace kiln::onnx {

/// Makes the named inputs take pixels and the named outputs give them, by adding nodes to `graph`, so that the
/// conversions compile and fuse with the model. It changes their declarations in `program` to match.
void add_image_edges(GraphProto& graph, Program& program, const std::map<std::string, ImageOptions>& images);

}  // namespace kiln::onnx
