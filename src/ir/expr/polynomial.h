#pragma once

#include "ir/expr/expr.h"

namespace kiln {

/// The normal form of Index arithmetic: a sum of products of atoms, where an atom is anything but Add, Mul or Const.
struct Polynomial {
  struct Term {
    Expr monomial;
    int64_t coefficient = 1;
  };

  Polynomial() = default;
  explicit Polynomial(const Expr& index);

  void add(const Expr& monomial, int64_t coefficient);
  void add(const Polynomial& other, int64_t scale = 1);
  int64_t coefficient_of(const Expr& monomial) const;
  /// The greatest common divisor of the coefficients and the offset.
  int64_t content() const;
  Expr expr() const;

  std::vector<Term> terms;
  int64_t offset = 0;
};

Polynomial operator*(const Polynomial& a, const Polynomial& b);

Exprs atoms_of(const Expr& monomial);
/// The constant 1 for no atoms.
Expr monomial_of(Exprs atoms);

}  // namespace kiln
