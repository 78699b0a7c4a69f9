#pragma once

#include "onnx/read/model.h"

namespace kiln::onnx {

/// Replaces the lists among each tree ensemble's attributes with the tables of ops/ml/tree_tables.h.
void tabulate_trees(ModelProto& model);

}  // namespace kiln::onnx
