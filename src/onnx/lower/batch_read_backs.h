#pragma once

#include "onnx/lower/code.h"

namespace kiln::onnx {

/// Between branches, orders nodes by how many counts in a row they wait for, so that counts which do not depend on one
/// another come back in one read. Equal nodes share one count. It comes before analyse_uses.
void batch_read_backs(Code& code);

}  // namespace kiln::onnx
