#pragma once

#include "backend/wgsl/library.h"

namespace kiln::wgsl {

/// WGSL for an operation on operands of `type`, all `width` wide. Not for Index division, casts or selects.
std::string operation(Library& library, Op op, Type type, std::span<const std::string> args, int width);

/// WGSL for a Cast, Bitcast or Narrow of `arg`.
std::string conversion(Library& library, const Expr& node, const std::string& arg, int width);

std::string combination(Library& library, Reducer reducer, Type type, const std::string& a, const std::string& b,
                        int width = 1);

/// A finite constant.
std::string literal(const Expr& constant);

}  // namespace kiln::wgsl
