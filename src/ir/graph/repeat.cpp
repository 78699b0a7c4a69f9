#include "ir/graph/repeat.h"

namespace kiln::graph {
namespace {

Exprs with_first(const Expr& first, Exprs rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

Tensor as_slice(const Tensor& value) {
  return value.graph().map(value.dtype(), with_first(1, value.shape()),
                           [&](const Index& at) { return value({at.begin() + 1, at.end()}); });
}

Tensor slice_of(const Tensor& buffer, const Expr& position) {
  return buffer.graph().map(buffer.dtype(), {buffer.shape().begin() + 1, buffer.shape().end()},
                            [&](const Index& at) { return buffer(with_first(position, at)); });
}

}  // namespace

RepeatBuilder::RepeatBuilder(Graph& graph, const Expr& steps)
    : graph_(graph), counter_(graph.symbols.add_counter(steps)) {
  if (std::exchange(graph.is_in_loop, true)) throw StepsDiffer();
}

Tensor RepeatBuilder::add_buffer(const Tensor& like, const Expr& slices, std::vector<int> operands) {
  const Shape shape = with_first(slices, like.shape());
  if (product(shape).is(0)) return graph_.constant(like.dtype(), shape, {});
  return graph_.add({.kind = Kind::LoopBuffer,
                     .dtype = like.dtype(),
                     .shape = shape,
                     .body = {step()},
                     .operands = std::move(operands)});
}

// Two slices take turns, so that a step never overwrites what it reads.
Tensor RepeatBuilder::carry(const Tensor& initial) {
  entries_.push_back({.buffer = add_buffer(initial, 2, {as_slice(initial).id()}), .position = (step() + 1) % 2});
  ++carried_;
  return slice_of(entries_.back().buffer, step() % 2);
}

void RepeatBuilder::carry_on(size_t number, const Tensor& next) { entries_[number].slice = as_slice(next); }

void RepeatBuilder::collect(const Tensor& value, const Expr& position) {
  entries_.push_back({add_buffer(value, steps(), {}), as_slice(value), position});
}

std::vector<Tensor> RepeatBuilder::finish() {
  graph_.is_in_loop = false;
  Definition loop{.kind = Kind::Repeat, .body = {step()}};
  for (const auto& [buffer, slice, position] : entries_) {
    if (buffer.definition().kind == Kind::Constant) continue;
    loop.operands.insert(loop.operands.end(), {buffer.id(), slice.id()});
    loop.body.push_back(position);
  }
  const int repeat = graph_.add(std::move(loop)).id();
  std::vector<Tensor> results;
  for (const Entry& entry : entries_) {
    Definition output = entry.buffer.definition();
    if (output.kind != Kind::Constant) {
      output.kind = Kind::LoopOutput;
      output.operands = {entry.buffer.id(), repeat};
    }
    const Tensor buffer = graph_.add(std::move(output));
    results.push_back(results.size() < carried_ ? slice_of(buffer, steps() % 2) : buffer);
  }
  return results;
}

}  // namespace kiln::graph
