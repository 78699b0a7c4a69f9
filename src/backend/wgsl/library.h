#pragma once

#include <set>
#include <span>
#include <string>

#include "ir/expr/expr.h"

namespace kiln::wgsl {

/// The WGSL type of a scalar or a vector. A 64-bit integer is a vec2u, low word first, and forms no vectors.
std::string type_name(Type type, int width = 1);

inline bool is_wide(Type type) { return type == Type::I64 || type == Type::U64; }

/// The functions of math.wgsl and integers.wgsl that one shader calls.
class Library {
 public:
  /// A call of a scalar function, or for vectors of its vector form, or else of a wrapper that calls it for each lane.
  std::string call(std::string_view name, std::span<const std::string> args, int width = 1);
  /// For a template that calls it.
  void define(std::string_view name);
  const std::string& definitions() const { return definitions_; }

 private:
  void define_wrapper(std::string_view name, int width);

  std::set<std::string, std::less<>> defined_;
  std::string definitions_;
};

}  // namespace kiln::wgsl
