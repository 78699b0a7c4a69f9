#pragma once

#include "ir/graph/graph.h"

namespace kiln::graph {

/// Builds a loop whose body is defined once. The body is whatever depends on the step, so all else is computed before
/// the loop, wherever it was defined.
class RepeatBuilder {
 public:
  /// Throws StepsDiffer within another loop.
  RepeatBuilder(Graph& graph, const Expr& steps);

  Expr step() const { return counter_.step(); }
  const Expr& steps() const { return counter_.steps; }
  /// Gives the value at the start of a step: `initial`, and then what carry_on() has been given.
  Tensor carry(const Tensor& initial);
  /// For the carried value of this number. Each needs one call, with its own shape and type.
  void carry_on(size_t number, const Tensor& next);
  /// Keeps the value of each step, at `position` of a new axis 0.
  void collect(const Tensor& value, const Expr& position);
  /// The last of each carried value, and then what was collected.
  std::vector<Tensor> finish();

 private:
  struct Entry {
    Tensor buffer;
    Tensor slice;
    Expr position;
  };

  Tensor add_buffer(const Tensor& like, const Expr& slices, std::vector<int> operands);

  Graph& graph_;
  Counter counter_;
  std::vector<Entry> entries_;
  size_t carried_ = 0;
};

}  // namespace kiln::graph
