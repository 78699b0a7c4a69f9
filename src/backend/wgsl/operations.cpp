#include "backend/wgsl/operations.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace kiln::wgsl {
namespace {

using Args = std::span<const std::string>;

std::string_view suffix_of(Type type) {
  switch (type) {
    case Type::F32: return "f32";
    case Type::U32: return "u32";
    case Type::I64: return "i64";
    case Type::U64: return "u64";
    default: return "i32";
  }
}

// The library's name for an operation, less the type.
std::string_view function_of(Op op) {
  switch (op) {
    case Op::Add: return "add";
    case Op::Sub: return "sub";
    case Op::Mul: return "mul";
    case Op::Div: return "div";
    case Op::Mod: return "mod";
    case Op::Min: return "min";
    case Op::Max: return "max";
    case Op::Pow: return "pow";
    case Op::ShiftLeft: return "shift_left";
    case Op::ShiftRight: return "shift_right";
    case Op::Less: return "less";
    case Op::Sqrt: return "sqrt";
    case Op::Expm1: return "expm1";
    case Op::Log: return "log";
    case Op::Log1p: return "log1p";
    case Op::Sin: return "sin";
    case Op::Cos: return "cos";
    case Op::Atan: return "atan";
    case Op::Tanh: return "tanh";
    case Op::Sigmoid: return "sigmoid";
    case Op::Erf: return "erf";
    default: bug("no shader function does this operation");
  }
}

std::string infix(std::string_view sign, Args args) { return cat(args[0], ' ', sign, ' ', args[1]); }

std::string wide_operation(Library& library, Op op, Type type, Args args) {
  const auto less = [&](const std::string& a, const std::string& b) {
    return library.call(cat("less_", suffix_of(type)), std::array{a, b});
  };
  switch (op) {
    case Op::Equal: return cat("all(", infix("==", args), ')');
    case Op::LessEqual: return '!' + less(args[1], args[0]);
    case Op::Min: return cat("select(", args[1], ", ", args[0], ", ", less(args[0], args[1]), ')');
    case Op::Max: return cat("select(", args[0], ", ", args[1], ", ", less(args[0], args[1]), ')');
    default: break;
  }
  const bool ignores_sign = op <= Op::Mul || op == Op::ShiftLeft;
  return library.call(cat(function_of(op), '_', suffix_of(ignores_sign ? Type::U64 : type)), args);
}

std::string wide_cast(Library& library, Type to, Type from, const std::string& x) {
  if (is_wide(from) && is_wide(to)) return x;
  if (to == Type::F32 || from == Type::F32) return library.call(cat(suffix_of(from), "_to_", suffix_of(to)), {&x, 1});
  if (to == Type::Index) return library.call("i64_to_index", {&x, 1});
  if (is_wide(from)) return cat("bitcast<", type_name(to), ">(", x, ".x)");
  return from == Type::Bool || from == Type::U32 ? cat("vec2u(u32(", x, "), 0)") : library.call("i32_to_i64", {&x, 1});
}

}  // namespace

std::string operation(Library& library, Op op, Type type, Args args, int width) {
  switch (op) {
    case Op::And: return infix("&", args);
    case Op::Or: return infix("|", args);
    case Op::Xor: return infix(type == Type::Bool ? "!=" : "^", args);
    case Op::Not: return cat(type == Type::Bool ? '!' : '~', args[0]);
    default: break;
  }
  if (is_wide(type)) return wide_operation(library, op, type, args);
  switch (op) {
    case Op::Add: return infix("+", args);
    case Op::Sub: return infix("-", args);
    case Op::Mul: return infix("*", args);
    case Op::Less: return infix("<", args);
    case Op::LessEqual: return infix("<=", args);
    case Op::Equal: return infix("==", args);
    case Op::Neg: return '-' + args[0];
    case Op::Abs: return cat("abs(", args[0], ')');
    case Op::Floor: return cat("floor(", args[0], ')');
    case Op::Round: return cat("round(", args[0], ')');
    case Op::Exp: return cat("exp(", args[0], ')');
    case Op::IsNan: return library.call("is_nan", args, width);
    default: break;
  }
  if ((op == Op::Min || op == Op::Max) && type != Type::F32) return cat(function_of(op), '(', join(args, ", "), ')');
  return library.call(cat(function_of(op), '_', suffix_of(type)), args, width);
}

std::string conversion(Library& library, const Expr& node, const std::string& arg, int width) {
  const Type from = node.arg(0).type();
  const Type to = node.type();
  if (node.op() == Op::Narrow) {
    if (is_float(node->dtype)) return library.call(cat("round_to_", node->dtype), {&arg, 1}, width);
    return cat("extractBits(", arg, ", 0, ", bits_of(node->dtype), ')');
  }
  if (is_wide(from) || is_wide(to)) return wide_cast(library, to, from, arg);
  if (node.op() == Op::Bitcast) return cat("bitcast<", type_name(to, width), ">(", arg, ')');
  if (from == Type::F32) return library.call(cat("f32_to_", suffix_of(to)), {&arg, 1}, width);
  return cat(type_name(to, width), '(', arg, ')');
}

std::string combination(Library& library, Reducer reducer, Type type, const std::string& a, const std::string& b,
                        int width) {
  constexpr std::array kArithmetic{Op::Add, Op::Mul, Op::Min, Op::Max};
  constexpr std::array kLogical{Op::Or, Op::And, Op::And, Op::Or};
  const Op op = (type == Type::Bool ? kLogical : kArithmetic).at(static_cast<size_t>(reducer));
  return operation(library, op, type, std::array{a, b}, width);
}

std::string literal(const Expr& constant) {
  const int64_t integer = constant->value.integer;
  switch (constant.type()) {
    case Type::Bool: return integer != 0 ? "true" : "false";
    case Type::U32: return cat(integer, 'u');
    case Type::I64:
    case Type::U64:
      return cat("vec2u(", static_cast<uint32_t>(integer), "u, ", static_cast<uint32_t>(integer >> 32), "u)");
    case Type::Index:
    case Type::I32:
      return integer < 0 ? cat("i32(", std::max<int64_t>(integer, INT32_MIN), ')')
                         : cat(std::min<int64_t>(integer, INT32_MAX));
    default: break;
  }
  const double real = constant->value.real;
  // Nine digits of the largest float32 round up, out of its range.
  if (std::abs(real) > 1e38) return cat("bitcast<f32>(", std::bit_cast<uint32_t>(static_cast<float>(real)), "u)");
  return std::signbit(real) ? cat('(', real, "f)") : cat(real, 'f');
}

}  // namespace kiln::wgsl
