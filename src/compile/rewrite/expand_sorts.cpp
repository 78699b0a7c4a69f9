#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using graph::Index;
using graph::Tensor;

// Reals become integers in the same order, with both zeros equal and NaN largest.
Expr sortable(const Expr& key) {
  if (key.type() == Type::Bool) return cast(Type::I32, key);
  if (!is_real(key.type())) return key;
  const Expr magnitude = bitcast(Type::I32, key) & INT32_MAX;
  return select(is_nan(key), INT32_MAX, select(bitcast(Type::I32, key) < 0, -magnitude, magnitude));
}

Index with_last(Index index, const Expr& position) {
  index.back() = cast(Type::Index, position);
  return index;
}

class Sorter {
 public:
  Sorter(graph::Graph& graph, const Definition& sort, int64_t first_run)
      : graph_(graph), first_run_(first_run), shape_(sort.shape), length_(shape_.back()), descending_(sort.descending) {
    const Expr key = sortable(sort.body[0]);
    keys_ = graph.map(dtype_for(key.type()), shape_, [&](const Index&) -> const Expr& { return key; });
  }

  Tensor sorted() {
    Tensor order = sorted_runs();
    for (int64_t run = first_run_; graph_.symbols.decide(length_ > run); run *= 2) order = merged(order, run);
    return order;
  }

 private:
  Expr precedes(const Index& row, const Expr& a, const Expr& b) const {
    const Expr key_a = keys_(with_last(row, a));
    const Expr key_b = keys_(with_last(row, b));
    return (descending_ ? key_b < key_a : key_a < key_b) || (eq(key_a, key_b) && a < b);
  }

  Tensor placed(graph::ElementFn place, graph::ElementFn value) {
    const Tensor blank = graph_.map(DType::Int32, shape_, [](const Index&) { return Expr(0); });
    return graph_.scatter(blank, shape_, [&](const Index& i) { return with_last(i, place(i)); }, value);
  }

  Tensor sorted_runs() {
    const auto start = [&](const Index& i) { return i.back() / first_run_ * first_run_; };
    const auto comes_first = [&](const Index& i, const Index& step) {
      const Expr other = start(i) + step[0];
      return cast(Type::I32, other < length_ && precedes(i, other, i.back()));
    };
    const Tensor rank = graph_.reduce(Reducer::Sum, DType::Int32, shape_, {min(length_, first_run_)}, comes_first);
    return placed([&](const Index& i) { return start(i) + cast(Type::Index, rank(i)); },
                  [](const Index& i) { return i.back(); });
  }

  // An element's new place is its place in its own run plus, by bisection, how many of the other run precede it.
  Tensor merged(const Tensor& order, int64_t run) {
    const auto place = [&](const Index& i) {
      const Expr pair_start = i.back() / (2 * run) * (2 * run);
      const Expr other_start = pair_start + (1 - i.back() / run % 2) * run;
      const Expr own = cast(Type::Index, order(i));
      Expr count = cast(Type::I32, 0);
      for (int64_t stride = run; stride > 0; stride /= 2) {
        const Expr probe = cast(Type::Index, count) + stride - 1;
        const Expr other = cast(Type::Index, order(with_last(i, other_start + probe)));
        const Expr is_before = probe < run && other_start + probe < length_ && precedes(i, other, own);
        count = select(is_before, count + stride, count);
      }
      return pair_start + i.back() % run + cast(Type::Index, count);
    };
    return placed(place, [&](const Index& i) { return order(i); });
  }

  graph::Graph& graph_;
  int64_t first_run_;
  Exprs shape_;
  Expr length_;
  bool descending_;
  Tensor keys_;
};

}  // namespace

void expand_sorts(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const int count = graph.size();
  for (int id = 0; id < count; ++id) {
    if (graph[id].kind != Kind::Sort) continue;
    const int first = graph.size();
    const Tensor order = Sorter(graph, graph[id], compilation.profile().rewrites.sorted_run).sorted();
    for (int added = first; added < graph.size(); ++added) graph[added].origin = graph[id].origin;
    compilation.redefine(id, order(axes_of(graph[id])));
  }
}

}  // namespace kiln::compile
