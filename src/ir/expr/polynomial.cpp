#include "ir/expr/polynomial.h"

#include <algorithm>
#include <numeric>

#include "ir/expr/intern.h"

namespace kiln {
namespace {

int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrapping_multiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

}  // namespace

Polynomial::Polynomial(const Expr& index) {
  const auto take = [this](const Expr& part) {
    if (part.is_constant()) {
      offset = part->value.integer;
    } else if (part.op() == Op::Mul && part.arg(1).is_constant()) {
      terms.push_back({part.arg(0), part.arg(1)->value.integer});
    } else {
      terms.push_back({part, 1});
    }
  };
  const Expr* rest = &index;
  for (; rest->op() == Op::Add; rest = &rest->arg(0)) take(rest->arg(1));
  take(*rest);
  std::reverse(terms.begin(), terms.end());
}

void Polynomial::add(const Expr& monomial, int64_t coefficient) {
  if (monomial.is_constant()) {
    offset = wrapping_add(offset, coefficient);
    return;
  }
  auto place = terms.begin();
  while (place != terms.end() && comes_before(place->monomial, monomial)) ++place;
  if (place == terms.end() || place->monomial != monomial) place = terms.insert(place, {monomial, 0});
  place->coefficient = wrapping_add(place->coefficient, coefficient);
  if (place->coefficient == 0) terms.erase(place);
}

void Polynomial::add(const Polynomial& other, int64_t scale) {
  for (const Term& term : other.terms) add(term.monomial, wrapping_multiply(term.coefficient, scale));
  offset = wrapping_add(offset, wrapping_multiply(other.offset, scale));
}

int64_t Polynomial::coefficient_of(const Expr& monomial) const {
  for (const Term& term : terms) {
    if (term.monomial == monomial) return term.coefficient;
  }
  return 0;
}

int64_t Polynomial::content() const {
  if (offset == INT64_MIN) return 1;
  int64_t divisor = std::abs(offset);
  for (const Term& term : terms) divisor = term.coefficient == INT64_MIN ? 1 : std::gcd(divisor, term.coefficient);
  return divisor;
}

Expr Polynomial::expr() const {
  Expr sum;
  for (const Term& term : terms) {
    const Expr part =
        term.coefficient == 1 ? term.monomial : intern(Op::Mul, Type::Index, {term.monomial, term.coefficient});
    sum = sum.defined() ? intern(Op::Add, Type::Index, {sum, part}) : part;
  }
  if (!sum.defined()) return offset;
  return offset == 0 ? sum : intern(Op::Add, Type::Index, {sum, offset});
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  if (b.offset != 0) result.add(a, b.offset);
  for (const Polynomial::Term& right : b.terms) {
    result.add(right.monomial, wrapping_multiply(a.offset, right.coefficient));
    for (const Polynomial::Term& left : a.terms) {
      Exprs atoms = atoms_of(left.monomial);
      for (Expr& atom : atoms_of(right.monomial)) atoms.push_back(std::move(atom));
      result.add(monomial_of(std::move(atoms)), wrapping_multiply(left.coefficient, right.coefficient));
    }
  }
  return result;
}

Exprs atoms_of(const Expr& monomial) {
  Exprs atoms;
  const Expr* rest = &monomial;
  for (; rest->op() == Op::Mul; rest = &rest->arg(0)) atoms.push_back(rest->arg(1));
  if (!rest->is_constant()) atoms.push_back(*rest);
  return atoms;
}

Expr monomial_of(Exprs atoms) {
  Expr result;
  while (!atoms.empty()) {
    const auto first = std::min_element(atoms.begin(), atoms.end(), comes_before);
    result = result.defined() ? intern(Op::Mul, Type::Index, {result, *first}) : *first;
    atoms.erase(first);
  }
  return result.defined() ? result : Expr(1);
}

}  // namespace kiln
