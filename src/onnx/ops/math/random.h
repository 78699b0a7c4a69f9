#pragma once

#include "ir/expr/expr.h"

namespace kiln::onnx::ops {

/// MurmurHash3's finaliser, of a U32.
Expr mix(Expr bits);
/// The U32 at a position of the stream that a mixed key names.
Expr random_bits(const Expr& key, const Expr& position);

}  // namespace kiln::onnx::ops
