#include "backend/wgsl/extremes.h"

namespace kiln::wgsl {
namespace {

constexpr uint32_t kSignBit = 0x80000000;
// So many NaNs come before minus infinity in the order of bits. Subtracting them wraps them round to the top.
constexpr uint32_t kNegativeNans = 0x7fffff;
// Reaches every term of an unrolled reduction, and keeps the search short.
constexpr int kMostDepth = 7;

Op op_of(Reducer reducer) { return reducer == Reducer::Max ? Op::Max : Op::Min; }

bool may_be_identity(Reducer reducer, const Expr& value, int depth = kMostDepth) {
  if (value.is_constant()) return value == identity_of(reducer, Type::F32);
  if (depth == 0 || (value.op() != Op::Select && value.op() != op_of(reducer))) return false;
  const size_t last = value->args.size() - 1;
  return may_be_identity(reducer, value.arg(last), depth - 1) ||
         may_be_identity(reducer, value.arg(last - 1), depth - 1);
}

}  // namespace

Expr rank_of(Reducer reducer, const Expr& value) {
  if (!value.is_constant() && may_be_identity(reducer, value)) {
    const auto part = [&](size_t position) { return rank_of(reducer, value.arg(position)); };
    return value.op() == Op::Select ? select(value.arg(0), part(1), part(2)) : max(part(0), part(1));
  }
  const Expr bits = bitcast(Type::U32, value);
  const Expr ascending = select(bitcast(Type::I32, value) < 0, !bits, bits | kSignBit);
  return (reducer == Reducer::Max ? ascending : !ascending) - kNegativeNans;
}

Expr value_of_rank(Reducer reducer, const Expr& rank) {
  const Expr ascending = reducer == Reducer::Max ? rank + kNegativeNans : !(rank + kNegativeNans);
  return bitcast(Type::F32, select(ascending < kSignBit, !ascending, ascending ^ kSignBit));
}

Expr through_ranks(const Expr& value) {
  for (const Reducer reducer : {Reducer::Min, Reducer::Max}) {
    if (value.op() == op_of(reducer) && value.type() == Type::F32 && may_be_identity(reducer, value))
      return value_of_rank(reducer, rank_of(reducer, value));
  }
  return {};
}

}  // namespace kiln::wgsl
