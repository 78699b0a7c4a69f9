#pragma once

#include "onnx/ops/node.h"
#include "onnx/trace/tracer.h"

// A wrong input often shows only at a node far behind it, as shapes that do not fit. These are clauses to add to such
// an error. Each is empty where it has nothing to say.
namespace kiln::onnx {

/// For a node that slices a weight, such as a position table, to an end that follows the inputs and lies beyond it.
std::string overrun_table(const Node& node, const graph::Origin& origin);

/// For the first frame of a run, if it gives two sizes to dimensions of one name, as a cache of the wrong length does.
std::string disagreeing_inputs(const Program& program, const Frame& frame);

}  // namespace kiln::onnx
