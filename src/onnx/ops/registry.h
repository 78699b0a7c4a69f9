#pragma once

#include <map>

#include "onnx/ops/node.h"

namespace kiln::onnx {

using OperatorFn = Outputs (*)(const Node&);

/// Lets an operator be declared to return a Tensor, Tensors or a Value.
template <auto Function>
Outputs op(const Node& node) {
  return Function(node);
}

/// For the operator table: what is not supported, if anything. The browser build leaves the text out.
struct Limits {
  constexpr Limits() = default;
#ifdef __EMSCRIPTEN__
  consteval Limits(const auto& /*text*/) {}
#else
  consteval Limits(const auto& text) : text(text) {}
  std::string_view text;
#endif
};

struct Operator {
  /// Prefixed with its domain outside the default one, as in "com.microsoft.Gelu".
  std::string_view name;
  OperatorFn define = nullptr;
  Limits limits;
  /// For an operator whose shape depends on data: `prepare` runs first, as a node of its own, and `define` gets its
  /// `prepared_count` outputs as inputs in place of the node's. The last of them is a count, and only that is read
  /// back.
  OperatorFn prepare = nullptr;
  int prepared_count = 0;
};

/// Of the operators that Kiln adds before and after a model. They are no interface for model files.
constexpr std::string_view kOwnDomain = "kiln";

/// Every operator by name, but for control flow, which the tracer follows itself.
const std::map<std::string_view, Operator>& operators();

}  // namespace kiln::onnx
