// The constructors of expressions: type rules, constant folding, and the identities that hold for every value.
#include <cmath>

#include "base/error.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/index_algebra.h"
#include "ir/expr/intern.h"
#include "ir/expr/range.h"
#include "ir/expr/recent_results.h"
#include "ir/expr/rewrite.h"

namespace kiln {
namespace {

bool is_comparison(Op op) { return op == Op::Less || op == Op::LessEqual || op == Op::Equal; }

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::And || op == Op::Or ||
         op == Op::Xor || op == Op::Equal;
}

Expr folded(const ExprNode& node) {
  const Scalar second = node.args.size() > 1 ? node.args[1]->value : Scalar{};
  return constant(node.type, apply(node, node.args[0]->value, second));
}

Expr make(ExprNode node) {
  for (const Expr& arg : node.args) {
    if (!arg.is_constant()) return intern(std::move(node));
  }
  return folded(node);
}

void unify(Expr& a, Expr& b) {
  if (a.type() == b.type()) return;
  const auto is_weak = [](const Expr& x) { return x.type() == Type::Literal || x.type() == Type::Index; };
  if (!is_weak(a) && !is_weak(b)) bug("the operands ", a, " and ", b, " differ in type");
  const Type type = is_weak(a) && is_weak(b) ? Type::F32 : (is_weak(a) ? b : a).type();
  a = cast(type, a);
  b = cast(type, b);
}

// The same number as an Index, where it is one already but for its type.
Expr as_index(const Expr& x) {
  if (x.is_constant()) return x->value.integer;
  if (x.op() != Op::Cast) return {};
  const Expr& source = x.arg(0);
  if (source.type() == Type::Index) return x.type() == Type::I64 || fits_32_bits(source) ? source : Expr();
  const bool widened = x.type() == Type::I64 && (source.type() == Type::I32 || source.type() == Type::Bool);
  return widened ? cast(Type::Index, source) : Expr();
}

// Shape arithmetic arrives as int64. In Index it simplifies, and needs no pairs of words in a kernel.
Expr through_index(Op op, const Expr& a, const Expr& b) {
  const Expr x = as_index(a);
  const Expr y = x.defined() ? as_index(b) : Expr();
  if (!y.defined() || (op >= Op::Pow && !is_comparison(op))) return {};
  const bool on_host = a.type() == Type::I64 && is_uniform(x) && is_uniform(y);
  if (!on_host && !(fits_32_bits(x) && fits_32_bits(y))) return {};
  if ((op == Op::Div || op == Op::Mod) && !(x->range.min >= 0 && y->range.min >= 0)) return {};
  Expr result = binary(op, x, y);
  if (is_comparison(op)) return result;
  return on_host || fits_32_bits(result) ? cast(a.type(), result) : Expr();
}

Expr simplify_bool(Op op, const Expr& a, const Expr& b) {
  if (op == Op::And || op == Op::Or) {
    if (a == b) return a;
    if (b.is_constant()) return b.is(1) == (op == Op::And) ? a : b;
  }
  if ((op == Op::Xor || op == Op::Equal) && b.is_constant()) return b.is(1) == (op == Op::Equal) ? a : !a;
  return {};
}

Expr simplify_integer(Op op, const Expr& a, const Expr& b) {
  if (a.type() == Type::I32 || a.type() == Type::I64) {
    if (Expr narrowed = through_index(op, a, b); narrowed.defined()) return narrowed;
  }
  if (op == Op::Mul && b.is(0)) return b;
  if (a.type() == Type::U64) return {};
  const bool below = a->range.max <= b->range.min;
  const bool above = b->range.max <= a->range.min;
  switch (op) {
    case Op::Min: return below ? a : above ? b : Expr();
    case Op::Max: return below ? b : above ? a : Expr();
    case Op::Less: return above ? Expr(false) : Expr();
    case Op::LessEqual: return below ? Expr(true) : Expr();
    default: return {};
  }
}

Expr simplify_real(Op op, const Expr& a, const Expr& b) {
  if (!b.is_constant()) return {};
  const double value = b->value.real;
  if (op == Op::Pow) {
    if (value == 2) return a * a;
    if (value == 3) return a * a * a;
    if (value == -1) return 1.0 / a;
  }
  int exponent = 0;
  if (op == Op::Div && std::abs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 100)
    return a * (1 / value);
  if ((op == Op::Max && value == -INFINITY) || (op == Op::Min && value == INFINITY)) return a;
  return {};
}

Expr simplify(Op op, const Expr& a, const Expr& b) {
  if (a.type() == Type::Bool) return simplify_bool(op, a, b);
  const bool adds = op == Op::Add || op == Op::Sub || op == Op::ShiftLeft || op == Op::ShiftRight;
  const bool scales = op == Op::Mul || op == Op::Div || op == Op::Pow;
  if ((adds && b.is(0)) || (scales && b.is(1)) || ((op == Op::Min || op == Op::Max) && a == b)) return a;
  if (a.type() == Type::Index) return simplify_index(op, a, b);
  return is_real(a.type()) ? simplify_real(op, a, b) : simplify_integer(op, a, b);
}

// Bool has no arithmetic of its own.
Op logical_form(Op op) {
  if (op == Op::Add || op == Op::Max) return Op::Or;
  return op == Op::Mul || op == Op::Min ? Op::And : op;
}

Expr build_binary(Op op, Expr a, Expr b) {
  unify(a, b);
  if (a.type() == Type::Bool) {
    op = logical_form(op);
    if (op == Op::Less) return !a && b;
    if (op == Op::LessEqual) return !a || b;
    if (op != Op::And && op != Op::Or && op != Op::Xor && op != Op::Equal) bug("arithmetic on the bool ", a);
  }
  if (is_real(a.type()) && op >= Op::And && op <= Op::ShiftRight) bug("a bit operation on the real ", a);
  if (commutes(op) && a.is_constant()) std::swap(a, b);
  if (!a.is_constant() || !b.is_constant()) {
    if (Expr simpler = simplify(op, a, b); simpler.defined()) return simpler;
  }
  const Type type = is_comparison(op) ? Type::Bool : a.type();
  return make({.op = op, .type = type, .args = {std::move(a), std::move(b)}});
}

// Whether a cast from `from` to `to` keeps every value of `x`.
bool is_lossless(const Expr& x, Type to) {
  if (x.type() == Type::Bool) return true;
  if (x.type() == Type::F32) return to == Type::F64;
  if (is_real(x.type()) || x.type() == Type::U64) return false;
  switch (to) {
    case Type::Index: return x.type() == Type::I32 || fits_32_bits(x) || is_uniform(x);
    case Type::I32: return fits_32_bits(x);
    case Type::U32: return x->range.within(0, UINT32_MAX);
    case Type::I64: return true;
    default: return false;
  }
}

}  // namespace

Type compute_type(DType dtype) {
  switch (dtype) {
    case DType::Bool: return Type::Bool;
    case DType::Int64: return Type::I64;
    case DType::Uint64: return Type::U64;
    case DType::Float64: return Type::F64;
    default: break;
  }
  if (is_float(dtype)) return Type::F32;
  return is_signed_integer(dtype) ? Type::I32 : Type::U32;
}

Expr::Expr(double value) : Expr(constant(Type::Literal, {.real = value})) {}

Expr Expr::from_integer(int64_t value, bool is_bool) {
  return constant(is_bool ? Type::Bool : Type::Index, {.integer = value});
}

std::optional<int64_t> Expr::integer() const noexcept {
  return is_constant() && !is_real(type()) ? std::optional(node_->value.integer) : std::nullopt;
}

bool Expr::is(double value) const noexcept {
  return is_constant() && (is_real(type()) ? node_->value.real : static_cast<double>(node_->value.integer)) == value;
}

Expr constant(Type type, Scalar value) { return intern({.type = type, .value = normalised(type, value)}); }

Expr symbol(int id) { return intern({.op = Op::Symbol, .id = id}); }

Expr var(int id, const Expr& extent) {
  if (id >= kMaxVars) fail("expected at most ", kMaxVars, " axes in one computation, got more");
  return extent.is(1) ? Expr(0) : intern({.op = Op::Var, .id = id, .args = {cast(Type::Index, extent)}});
}

Expr load(int id, DType dtype, Exprs index) { return make_read(Op::Load, id, dtype, std::move(index)); }

Expr make_read(Op op, int id, DType dtype, Exprs index) {
  for (Expr& position : index) position = cast(Type::Index, position);
  return intern({.op = op, .type = compute_type(dtype), .dtype = dtype, .id = id, .args = std::move(index)});
}

Expr binary(Op op, const Expr& a, const Expr& b) {
  const auto is_plain_index = [](const Expr& x) { return x.type() == Type::Index && !x->has_load; };
  if (!is_plain_index(a) || !is_plain_index(b)) return build_binary(op, a, b);
  // Most of a compilation's index arithmetic is what it has just done for a neighbouring lane, tap or layer.
  RecentResult& recent = recent_result(op, a, b);
  if (recent.op != op || recent.a != a || recent.b != b) recent = {op, a, b, build_binary(op, a, b)};
  return recent.result;
}

Expr unary(Op op, const Expr& x) {
  if (op == Op::Not && is_real(x.type())) bug("a bit operation on the real ", x);
  if ((op == Op::Not || op == Op::Neg) && x.op() == op) return x.arg(0);
  if (op == Op::Not && x.op() == Op::Less && x.arg(0).type() == Type::Index) return x.arg(1) <= x.arg(0);
  if (!is_real(x.type())) {
    switch (op) {
      case Op::Not: break;
      case Op::Neg: return 0 - x;
      case Op::Abs: return x.type() == Type::U64 || x->range.min >= 0 ? x : select(x < 0, 0 - x, x);
      case Op::Floor:
      case Op::Round: return x;
      case Op::IsNan: return false;
      default: return unary(op, cast(Type::F32, x));
    }
  }
  return make({.op = op, .type = op == Op::IsNan ? Type::Bool : x.type(), .args = {x}});
}

Expr select(const Expr& condition, Expr if_true, Expr if_false) {
  if (condition.type() != Type::Bool) bug("the condition ", condition, " is no bool");
  unify(if_true, if_false);
  if (condition.is_constant()) return condition.is(1) ? if_true : if_false;
  if (if_true == if_false) return if_true;
  if (condition.op() == Op::Not) return select(condition.arg(0), if_false, if_true);
  if (if_true.op() == Op::Select && if_true.arg(2) == if_false) {
    return select(condition && if_true.arg(0), if_true.arg(1), if_false);
  }
  const Type type = if_true.type();
  if (type == Type::Literal) return select(condition, cast(Type::F32, if_true), if_false);
  if (type == Type::I64) {
    const Expr a = as_index(if_true);
    const Expr b = as_index(if_false);
    if (a.defined() && b.defined()) {
      const Expr chosen = select(condition, a, b);
      if (is_uniform(chosen) || fits_32_bits(chosen)) return cast(type, chosen);
    }
  }
  return intern(Op::Select, type, {condition, std::move(if_true), std::move(if_false)});
}

Expr cast(Type type, const Expr& x) {
  if (x.type() == type) return x;
  if (type == Type::Bool) return !eq(x, 0);
  if (x.op() == Op::Cast && is_lossless(x.arg(0), x.type())) return cast(type, x.arg(0));
  return make({.op = Op::Cast, .type = type, .args = {x}});
}

Expr bitcast(Type type, const Expr& x) {
  if (x.type() == type) return x;
  if (x.type() == Type::Literal) return bitcast(type, cast(Type::F32, x));
  if (!is_real(type) && !is_real(x.type())) return cast(type, x);
  if (x.type() == Type::Index) return bitcast(type, cast(type == Type::F64 ? Type::I64 : Type::I32, x));
  return make({.op = Op::Bitcast, .type = type, .args = {x}});
}

Expr narrow(DType dtype, const Expr& x) {
  // A float64 constant rounds once, not through float32.
  if (dtype == DType::Float16 && x.is_constant() && is_real(x.type())) {
    return constant(Type::F32, {.real = from_float16_bits(to_float16_bits(x->value.real))});
  }
  Expr value = cast(compute_type(dtype), x);
  if (bits_of(dtype) >= 32 || dtype == DType::Bool) return value;
  if (value.op() == Op::Narrow && value->dtype == dtype) return value;
  if (!is_float(dtype) && value->range.within(range_of(dtype).min, range_of(dtype).max)) return value;
  return make({.op = Op::Narrow, .type = value.type(), .dtype = dtype, .args = {value}});
}

}  // namespace kiln
