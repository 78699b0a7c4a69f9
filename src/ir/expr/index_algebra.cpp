#include "ir/expr/index_algebra.h"

#include <algorithm>
#include <numeric>

#include "ir/expr/intern.h"
#include "ir/expr/polynomial.h"
#include "ir/expr/range.h"

namespace kiln {
namespace {

using Term = Polynomial::Term;

bool has_atom(const Expr& monomial, Op op) {
  return monomial.op() == op ||
         (monomial.op() == Op::Mul && (monomial.arg(1).op() == op || has_atom(monomial.arg(0), op)));
}

// The monomial without the atoms of `factor`; undefined if it lacks one.
Expr cofactor(const Expr& monomial, const Expr& factor) {
  Exprs atoms = atoms_of(monomial);
  for (const Expr& atom : atoms_of(factor)) {
    const auto place = std::find(atoms.begin(), atoms.end(), atom);
    if (place == atoms.end()) return {};
    atoms.erase(place);
  }
  return monomial_of(std::move(atoms));
}

// Joins the digits that a reshape took apart: x % d + d * (x / d) is x, and x % d + d * (x / d % e) is x % (d * e).
Expr join_digits(const Polynomial& sum, const Term& low, const Expr& remainder) {
  const Expr& whole = remainder.arg(0);
  const Expr& base = remainder.arg(1);
  const Expr quotient = whole / base;
  const Expr weight = cofactor(low.monomial, remainder) * low.coefficient;
  for (const Term& high : sum.terms) {
    for (const Expr& digit : atoms_of(high.monomial)) {
      const bool is_middle = digit.op() == Op::Mod && digit.arg(0) == quotient;
      if (digit != quotient && !is_middle) continue;
      if (cofactor(high.monomial, digit) * high.coefficient != weight * base) continue;
      Polynomial rest = sum;
      rest.add(low.monomial, -low.coefficient);
      rest.add(high.monomial, -high.coefficient);
      return rest.expr() + weight * (is_middle ? whole % (base * digit.arg(1)) : whole);
    }
  }
  return {};
}

// The offset is a sum's outermost part, so its terms need not be taken apart and interned again.
Expr with_offset(const Expr& a, const Expr& added) {
  if (a.op() != Op::Add || !a.arg(1).is_constant()) return intern(Op::Add, Type::Index, {a, added});
  const Expr offset = a.arg(1) + added;
  return offset.is(0) ? a.arg(0) : intern(Op::Add, Type::Index, {a.arg(0), offset});
}

Expr sum_of(const Expr& a, const Expr& b, int64_t sign) {
  if (b.is_constant()) return b.is(0) ? a : with_offset(a, sign < 0 ? -b : b);
  Polynomial sum(a);
  sum.add(Polynomial(b), sign);
  const auto is_digit = [](const Term& term) {
    return has_atom(term.monomial, Op::Mod) || has_atom(term.monomial, Op::Div);
  };
  if (std::count_if(sum.terms.begin(), sum.terms.end(), is_digit) < 2) return sum.expr();
  for (const Term& term : sum.terms) {
    if (!has_atom(term.monomial, Op::Mod)) continue;
    for (const Expr& atom : atoms_of(term.monomial)) {
      if (atom.op() != Op::Mod) continue;
      if (Expr joined = join_digits(sum, term, atom); joined.defined()) return joined;
    }
  }
  return sum.expr();
}

// x = quotient * divisor + rest, with the terms that are evidently multiples in the quotient.
struct Division {
  Expr quotient;
  Expr rest;
};

Division take_multiples(const Polynomial& x, int64_t divisor) {
  Polynomial quotient;
  Polynomial rest;
  for (const Term& term : x.terms) {
    const bool divides = term.coefficient % divisor == 0;
    (divides ? quotient : rest).terms.push_back({term.monomial, term.coefficient / (divides ? divisor : 1)});
  }
  quotient.offset = floor_div(x.offset, divisor);
  rest.offset = (x.offset % divisor + divisor) % divisor;
  return {quotient.expr(), rest.expr()};
}

Division take_multiples(const Polynomial& x, const Polynomial& divisor) {
  if (divisor.terms.empty()) return take_multiples(x, divisor.offset);
  const Term& lead = divisor.terms.back();
  Polynomial quotient;
  Polynomial rest = x;
  for (const Term& term : x.terms) {
    const Expr factor = cofactor(term.monomial, lead.monomial);
    if (!factor.defined() || term.coefficient % lead.coefficient != 0) continue;
    Polynomial step;
    step.add(factor, term.coefficient / lead.coefficient);
    const Polynomial multiple = step * divisor;
    const auto is_present = [&](const Term& part) { return rest.coefficient_of(part.monomial) == part.coefficient; };
    if (!std::all_of(multiple.terms.begin(), multiple.terms.end(), is_present)) continue;
    rest.add(multiple, -1);
    quotient.add(step);
  }
  return {quotient.expr(), rest.expr()};
}

// x / divisor, where that is the same for every value of x.
std::optional<int64_t> constant_quotient(const Expr& x, const Expr& divisor) {
  if (const auto d = divisor.integer()) {
    const int64_t low = floor_div(x->range.min, *d);
    return low == floor_div(x->range.max, *d) ? std::optional(low) : std::nullopt;
  }
  if (x->range.max < 0 && divisor->range.min > 0 && x->range.min >= -divisor->range.min) return -1;
  return is_non_negative(x) && is_non_negative(divisor - x - 1) ? std::optional<int64_t>(0) : std::nullopt;
}

// x = scale * high + low with 0 <= low < scale, for some scale above 1 that divides `content`.
struct Digits {
  int64_t scale = 1;
  Expr high;
  Expr low;
};

Digits split_digits(const Polynomial& x, int64_t content) {
  Digits best;
  for (const Term& term : x.terms) {
    const int64_t scale = term.coefficient == INT64_MIN ? 1 : std::gcd(content, term.coefficient);
    if (scale <= best.scale) continue;
    const auto [high, low] = take_multiples(x, scale);
    if (const auto carry = constant_quotient(low, scale)) best = {scale, high + *carry, low - *carry * scale};
  }
  return best;
}

Expr scaled_down(const Polynomial& x, int64_t scale) { return take_multiples(x, scale).quotient; }

// a / b, where b is evidently a factor of a; else undefined.
Expr exact_quotient(const Expr& a, const Expr& b) {
  const auto [quotient, rest] = take_multiples(Polynomial(a), Polynomial(b));
  return rest.is(0) ? quotient : Expr();
}

Expr quotient_of(const Expr& x, const Expr& d) {
  const Polynomial divisor(d);
  const auto [whole, rest] = take_multiples(Polynomial(x), divisor);
  if (const auto known = constant_quotient(rest, d)) return whole + *known;
  const Polynomial remaining(rest);
  if (const Digits digits = split_digits(remaining, divisor.content()); digits.scale > 1) {
    return whole + digits.high / scaled_down(divisor, digits.scale);
  }
  if (remaining.terms.size() == 1 && remaining.terms[0].coefficient == 1) {
    const Expr& atom = remaining.terms[0].monomial;
    if (atom.op() == Op::Div && atom.arg(1)->range.min >= 0) {
      return whole + (atom.arg(0) + atom.arg(1) * remaining.offset) / (atom.arg(1) * d);
    }
  }
  if (rest.op() == Op::Mod && rest.arg(1)->range.min >= 0) {
    if (const Expr ratio = exact_quotient(rest.arg(1), d); ratio.defined()) return whole + rest.arg(0) / d % ratio;
  }
  return whole + intern(Op::Div, Type::Index, {rest, d});
}

Expr remainder_of(const Expr& x, const Expr& d) {
  const Polynomial divisor(d);
  const Expr rest = take_multiples(Polynomial(x), divisor).rest;
  if (const auto known = constant_quotient(rest, d)) return rest - d * *known;
  if (const Digits digits = split_digits(Polynomial(rest), divisor.content()); digits.scale > 1) {
    return digits.high % scaled_down(divisor, digits.scale) * digits.scale + digits.low;
  }
  if (rest.op() == Op::Mod && exact_quotient(rest.arg(1), d).defined()) return rest.arg(0) % d;
  return intern(Op::Mod, Type::Index, {rest, d});
}

// `difference op 0`, with the negative terms moved to the right.
Expr comparison(Op op, const Polynomial& difference) {
  Polynomial left;
  Polynomial right;
  for (const Term& term : difference.terms) {
    (term.coefficient > 0 ? left : right).terms.push_back({term.monomial, std::abs(term.coefficient)});
  }
  if (left.terms.empty()) {
    left.offset = difference.offset;
  } else {
    right.offset = -difference.offset;
  }
  return intern(op, Type::Bool, {left.expr(), right.expr()});
}

// Constants such as a Slice's "to the end" would overflow in a difference.
bool is_huge(const Expr& x) { return x->range.min > INT64_MAX / 8 || x->range.max < INT64_MIN / 8; }

Expr less(const Expr& a, const Expr& b) {
  if (a->range.max < b->range.min) return true;
  if (a->range.min >= b->range.max) return false;
  if (is_huge(a) || is_huge(b)) return intern(Op::Less, Type::Bool, {a, b});
  const Expr difference = a - b;
  if (is_non_negative(difference)) return false;
  if (is_non_negative(-1 - difference)) return true;
  // Dropping a low digit frees a bound from the lane of a vector.
  const Polynomial terms(difference);
  if (const Digits digits = split_digits(terms, 0); digits.scale > 1) return digits.high < 0;
  return comparison(Op::Less, terms);
}

Expr equal(const Expr& a, const Expr& b) {
  if (a == b) return true;
  if (a->range.max < b->range.min || b->range.max < a->range.min) return false;
  if (is_huge(a) || is_huge(b)) return intern(Op::Equal, Type::Bool, {a, b});
  const Expr difference = a - b;
  if (is_non_negative(difference - 1) || is_non_negative(-1 - difference)) return false;
  const Polynomial terms(difference);
  if (terms.terms.empty()) return true;
  const int64_t scale = terms.terms[0].coefficient < 0 ? -terms.content() : terms.content();
  Polynomial reduced = terms;
  for (Term& term : reduced.terms) term.coefficient /= scale;
  reduced.offset /= scale;
  return comparison(Op::Equal, reduced);
}

bool is_at_most(const Expr& a, const Expr& b) {
  return a->range.max <= b->range.min || (!is_huge(a) && !is_huge(b) && is_non_negative(b - a));
}

}  // namespace

Expr simplify_index(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Add: return a.is_constant() ? sum_of(b, a, 1) : sum_of(a, b, 1);
    case Op::Sub: return sum_of(a, b, -1);
    case Op::Mul: return (Polynomial(a) * Polynomial(b)).expr();
    case Op::Div:
    case Op::Mod:
      if (b.is(0)) return 0;
      if (b->range.max < 0) return op == Op::Div ? -a / -b : -(-a % -b);
      if (b->range.min < 0) return op == Op::Div ? exact_quotient(a, b) : Expr();
      return op == Op::Div ? quotient_of(a, b) : remainder_of(a, b);
    case Op::Less: return less(a, b);
    case Op::LessEqual: return b->range.max == INT64_MAX && b.is_constant() ? Expr(true) : less(a, b + 1);
    case Op::Equal: return equal(a, b);
    case Op::Min:
    case Op::Max:
      if (is_at_most(a, b)) return op == Op::Min ? a : b;
      if (is_at_most(b, a)) return op == Op::Min ? b : a;
      return {};
    default: return {};
  }
}

}  // namespace kiln
