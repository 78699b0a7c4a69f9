#pragma once

#include "onnx/lower/program.h"

namespace kiln::onnx {

/// The program's outputs, with the types, ranks, sizes and names of sizes that it leaves undeclared, where those follow
/// from the inputs' declared shapes alone. It traces the program up to three times.
std::vector<ValueInfo> infer_outputs(const Program& program);

}  // namespace kiln::onnx
