#include "backend/wgsl/hook.h"

namespace kiln::wgsl {

Expr Hook::parameter(std::string_view name, const Expr& extent) {
  parameters_.push_back(cat(name, ": i32"));
  Expr counter = block.vars()(extent);
  block.bind(counter, std::string(name));
  return counter;
}

void Hook::result_parameter(std::string_view name, const Expr& result, int width) {
  parameters_.push_back(cat(name, ": ", type_name(result.type(), width)));
  block.bind(point(result), std::string(name));
}

void Hook::guard_parameter(std::string_view name) {
  parameters_.push_back(cat(name, ": bool"));
  block.guard_writes(name);
}

std::string Hook::returning(const Expr& value, int width) {
  // The template may multiply by it.
  const bool is_zero = value.type() == Type::F32 && value.is(0);
  return returning(type_name(value.type(), width),
                   is_zero ? block.opaque(block.vector(value), width) : block.vector(value));
}

std::string Hook::returning(std::string_view type, const std::string& code) {
  block.line("return ", code, ';');
  return cat("fn ", name_, '(', join(parameters_, ", "), ") -> ", type, " {\n", block.text(), "}\n\n");
}

std::string Hook::storing(const std::vector<plan::Store>& stores, const Expr& along) {
  point.store(block, stores, along);
  return cat("fn ", name_, '(', join(parameters_, ", "), ") {\n", block.text(), "}\n\n");
}

}  // namespace kiln::wgsl
