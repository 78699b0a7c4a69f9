#pragma once

#include "backend/wgsl/block.h"

namespace kiln::wgsl {

/// What a kernel's Vars stand for at one point of a shader, by id.
class Point {
 public:
  Expr operator()(const Expr& value) const { return substitute(value, values_); }
  void set(const Expr& kernel_var, Expr value);

  /// Emits stores. `along` is the Var whose vector may run past its extent, if any.
  void store(Block& block, const std::vector<plan::Store>& stores, const Expr& along = {}) const;

 private:
  Exprs values_ = Exprs(kMaxVars);
};

/// Numbers the points of some Vars in row-major order. The last moves a vector at a time, if there is a `lane`, and
/// the one before it `outputs` at a time.
class Walk {
 public:
  explicit Walk(std::span<const Expr> vars, const Expr& lane = 0, int outputs = 1);

  const Exprs& extents() const { return extents_; }
  Expr count() const { return product(extents_); }
  /// The Var that the vector lies along; undefined without one.
  Expr along() const { return lane_.is_constant() || vars_.empty() ? Expr() : vars_.back(); }

  void place(Point& point, const Exprs& digits, int output = 0) const;
  void place(Point& point, const Expr& position, int output = 0) const {
    place(point, unflatten_index(position, extents_), output);
  }
  /// Whether a lane lies within the last extent.
  Expr inside(const Point& point) const;

 private:
  Exprs vars_;
  Exprs extents_;
  Expr lane_;
  int outputs_;
};

}  // namespace kiln::wgsl
