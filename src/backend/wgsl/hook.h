#pragma once

#include "backend/wgsl/walk.h"

namespace kiln::wgsl {

/// A function that a template calls, with generated statements.
class Hook {
 public:
  Hook(Module& module, std::string_view name, int width) : block(module, width), name_(name) {}

  /// Adds an i32 parameter that counts up to `extent`, and returns its Var.
  Expr parameter(std::string_view name, const Expr& extent);
  /// Adds a parameter that numbers the points of a walk.
  void parameter(std::string_view name, const Walk& walk) { walk.place(point, parameter(name, walk.count())); }
  /// Adds a parameter that holds a loop's result.
  void result_parameter(std::string_view name, const Expr& result, int width);
  /// Adds a bool parameter without which nothing is written.
  void guard_parameter(std::string_view name);

  /// The finished function, returning an expression whose Vars are substituted.
  std::string returning(const Expr& value, int width);
  /// Likewise, returning WGSL of this type.
  std::string returning(std::string_view type, const std::string& code);
  std::string storing(const std::vector<plan::Store>& stores, const Expr& along = {});

  Block block;
  Point point;

 private:
  std::string_view name_;
  std::vector<std::string> parameters_;
};

}  // namespace kiln::wgsl
