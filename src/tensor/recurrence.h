#pragma once

#include "tensor/ops.h"

namespace kiln::graph {

/// Gives the next of each state, in its shape and type, and then the values to collect.
using StepFn = FunctionRef<Tensors(const Tensors& states, const Expr& step)>;

/// Gives the last of each state, and then each collected value with the steps as its axis 0. One plan serves any
/// number of steps.
Tensors recur(const Expr& steps, const Tensors& initial, StepFn body);

}  // namespace kiln::graph
