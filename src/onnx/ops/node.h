#pragma once

#include <string_view>

#include "base/error.h"
#include "ir/graph/graph.h"

namespace kiln::onnx {

using graph::Index;
using graph::Shape;
using graph::Tensor;
using Tensors = std::vector<Tensor>;
using Ints = std::vector<int64_t>;

/// What a model's value holds: a tensor, a sequence of tensors, or nothing (an input left out, an empty optional).
struct Value {
  Tensor tensor;
  /// ConcatFromSequence may be given an empty one, with the items along axis 0 of `tensor`.
  std::optional<Tensors> sequence;
};

/// An operator's view of one node. Whatever it throws by fail() or require() is prefixed with the node's name.
class Node {
 public:
  struct State;
  explicit Node(State& state) : state_(&state) {}

  graph::Graph& graph() const;
  Symbols& symbols() const { return graph().symbols; }
  std::string_view op_type() const;
  /// The version of the operator's domain that the model imports.
  int opset() const;

  int input_count() const;
  bool has_input(int position) const;
  /// An error where it is left out or is no tensor.
  Tensor input(int position) const;
  /// Absent where it is left out.
  Tensor optional_input(int position) const;
  Tensors inputs() const;
  const Value& value(int position) const;
  int output_count() const;
  bool wants_output(int position) const;

  // An attribute of the wrong type is an error, and so is a missing one without a default.
  bool has_attr(std::string_view name) const;
  int64_t int_attr(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  double float_attr(std::string_view name, std::optional<double> fallback = std::nullopt) const;
  std::string string_attr(std::string_view name, std::optional<std::string_view> fallback = std::nullopt) const;
  Ints ints_attr(std::string_view name, std::optional<Ints> fallback = std::nullopt) const;
  std::vector<double> floats_attr(std::string_view name,
                                  std::optional<std::vector<double>> fallback = std::nullopt) const;
  std::vector<std::string> strings_attr(std::string_view name,
                                        std::optional<std::vector<std::string>> fallback = std::nullopt) const;
  /// The codes of a list of strings, or of a single one, as elements of DType::String.
  Ints codes_attr(std::string_view name) const;
  int64_t code_attr(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  /// A dense or sparse tensor attribute, as a Constant.
  Tensor tensor_attr(std::string_view name) const;
  DType dtype_attr(std::string_view name, std::optional<DType> fallback = std::nullopt) const;

  // The elements of an input that decides a shape. Where they depend on a small host input, that input is guarded by
  // value. Where they depend on GPU data, the segment ends before this node and the input is read back.
  /// Index expressions, which may hold symbols. Constants keep all 64 bits.
  Exprs input_dims(int position) const;
  /// Pinned to their values.
  Ints input_ints(int position) const;
  std::vector<double> input_floats(int position) const;
  /// The elements, in the compute type, of a small tensor that is known without pinning or reading back anything.
  std::optional<Exprs> known_elements(const Tensor& tensor) const;
  /// Whether a size follows from a count that was read back. A guard on it would fail whenever the data changes.
  bool is_counted(const Expr& size) const;

  /// Makes it an error for an element of `indices` to lie outside [-extent, extent). The run goes on until the
  /// error is seen, so the operator must still clamp.
  void check_indices(const Tensor& indices, const Expr& extent) const {
    check_range(indices, "indices", -extent, extent - 1);
  }
  /// The same for any inclusive bounds. `what` is a literal that names the values in the error.
  void check_range(const Tensor& indices, std::string_view what, const Expr& low, const Expr& high) const;
  /// Whether the host can tell that all these integers equal `value`, without a read-back. The answer is guarded, and
  /// a no must be right for any integers.
  bool is_filled_with(const Tensor& integers, const Expr& value) const;
  /// U32s, never guarded, that together tell this evaluation of the node from every other.
  struct Draw {
    /// The session's, and different for each node.
    Expr seed;
    Expr run;
    Expr laps;
  };
  Draw draw() const;

 private:
  State* state_;
};

/// What an operator returns: its outputs in order. It may give more than the node asks for.
struct Outputs {
  Outputs(Tensor tensor) : values{{tensor, std::nullopt}} {}
  Outputs(Value value) : values{std::move(value)} {}
  Outputs(const Tensors& tensors) {
    for (const Tensor& tensor : tensors) values.push_back({tensor, std::nullopt});
  }
  std::vector<Value> values;
};

}  // namespace kiln::onnx
