#pragma once

#include <initializer_list>
#include <limits>
#include <span>

#include "onnx/ops/registry.h"
#include "tensor/ops.h"

// What every family of operators uses: the tensor algebra, and checked access to inputs and attributes.
namespace kiln::onnx::ops {

using namespace graph;  // NOLINT(google-build-using-namespace): the language that operators are written in

/// The operators that one file defines.
using Family = std::span<const Operator>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kAnyRank = -1;

enum class Types : uint8_t {
  Any,
  Bool,
  Floats,
  Integers,
  Numbers,
  NumbersOrBool,
  Comparable,  // those, and strings
  Indices,     // int32 and int64
  Bytes,       // int8 and uint8
};

/// `what` names the value in the error, as in "input 0".
void require_type(std::string_view what, DType dtype, Types types);
Tensor typed_input(const Node& node, int position, Types types, int rank = kAnyRank);
/// An input with at least that rank.
Tensor ranked_input(const Node& node, int position, Types types, int least_rank);
/// An input that has the type of `like`.
Tensor input_like(const Node& node, int position, const Tensor& like, int rank = kAnyRank);
Tensor shaped_input(const Node& node, int position, Types types, const Shape& shape);
/// An input that has the type of `like`, and its shape unless another is given.
Tensor shaped_like(const Node& node, int position, const Tensor& like, const std::optional<Shape>& shape = {});
/// Absent where it is left out.
Tensor optional_shaped_input(const Node& node, int position, Types types, const Shape& shape);
/// The one element of an input.
Expr scalar_input(const Node& node, int position, Types types);
/// The same for one that decides a shape or a formula.
Expr size_input(const Node& node, int position);
int64_t int_input(const Node& node, int position);
double float_input(const Node& node, int position);
/// Sizes from an input, none of them negative.
Shape shape_input(const Node& node, int position);
/// A list that older opsets give as an attribute and newer ones as an input. Empty where it is neither.
Ints ints_attr_or_input(const Node& node, std::string_view name, int position);
/// The same for sizes, which may hold symbols, and which must be given.
Exprs dims_attr_or_input(const Node& node, std::string_view name, int position);

bool flag_attr(const Node& node, std::string_view name, bool fallback = false);
/// For a flag whose values other than 0 and 1 are true to some runtimes and false to others. Those are refused.
bool strict_flag_attr(const Node& node, std::string_view name, bool fallback = false);
int64_t positive_attr(const Node& node, std::string_view name, std::optional<int64_t> fallback = std::nullopt);
int axis_attr(const Node& node, int rank, std::optional<int64_t> fallback);
/// The position of a string attribute's value among `choices`, of which the first is the default.
int choice_attr(const Node& node, std::string_view name, std::initializer_list<std::string_view> choices);

template <class Enum>
Enum enum_attr(const Node& node, std::string_view name, std::initializer_list<std::string_view> choices) {
  return static_cast<Enum>(choice_attr(node, name, choices));
}

/// Fails unless `size` is a multiple of `divisor`, and gives the quotient.
Expr divide_exactly(const Node& node, std::string_view what, const Expr& size, const Expr& divisor);

/// A position from a model's data, counted from the end where negative, and clamped into [0, extent).
Expr safe_position(const Expr& value, const Expr& extent);

}  // namespace kiln::onnx::ops
