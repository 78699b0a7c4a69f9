#include "tensor/recurrence.h"

#include "ir/graph/repeat.h"

namespace kiln::graph {
namespace {

/// So few steps, as a model that streams has, take fewer kernels without the copies into and out of a loop.
constexpr int64_t kMostUnrolledSteps = 4;

Tensors unroll(int64_t steps, Tensors states, StepFn body) {
  const size_t count = states.size();
  std::vector<Tensors> collected;
  for (int64_t step = 0; step < steps; ++step) {
    states = body(states, step);
    collected.resize(states.size() - count);
    for (size_t i = count; i < states.size(); ++i) collected[i - count].push_back(states[i]);
    states.resize(count);
  }
  for (const Tensors& values : collected) states.push_back(stack(values, 0));
  return states;
}

}  // namespace

Tensors recur(const Expr& steps, const Tensors& initial, StepFn body) {
  if (steps.is_constant() && steps->range.within(1, kMostUnrolledSteps))
    return unroll(steps->value.integer, initial, body);
  RepeatBuilder loop(initial.at(0).graph(), steps);
  Tensors states;
  for (const Tensor& state : initial) states.push_back(loop.carry(state));
  const Tensors results = body(states, loop.step());
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < states.size()) {
      loop.carry_on(i, results[i]);
    } else {
      loop.collect(results[i], loop.step());
    }
  }
  return loop.finish();
}

}  // namespace kiln::graph
