#include "compile/passes.h"
#include "ir/expr/rewrite.h"
#include "tensor/ops.h"

namespace kiln::compile {
namespace {

using graph::head;
using graph::Index;
using graph::joined;
using graph::Tensor;

// Signed integers in the same order. Of reals, both zeros are equal and NaN is largest.
Expr sortable(const Expr& key) {
  if (key.type() == Type::Bool) return cast(Type::I32, key);
  const Type type = bits_of(dtype_for(key.type())) == 64 ? Type::I64 : Type::I32;
  if (key.type() == type) return key;
  const Expr bits = bitcast(type, key);
  const Expr greatest = identity_of(Reducer::Min, type);
  if (!is_real(key.type())) return bits ^ !greatest;
  return select(is_nan(key), greatest, select(bits < 0, -(bits & greatest), bits));
}

// Rows are cut into pieces, which are sorted side by side. Positions past a row's end pad them, and sort last.
class Sorter {
 public:
  Sorter(graph::Graph& graph, const Definition& sort)
      : graph_(graph),
        rank_(static_cast<int>(sort.shape.size()) - 1),
        rows_(head(sort.shape, rank_)),
        length_(sort.extents[0]),
        count_(sort.shape.back()),
        key_(sort.body[0]) {}

  // The least of each piece go on to the next round, until one piece is left.
  Tensor by_rounds(int64_t longest) {
    Tensor winners;
    for (Expr length = length_;; length = winners.dim(-2) * count_) {
      const Expr pieces = graph_.symbols.decide(length <= longest) ? 1 : ceil_div(length, longest);
      winners = sorted_pieces(pieces, ceil_div(length, pieces), count_, [&](const Index& i, const Expr& place) {
        if (!winners) return place;
        return select(place < length, cast(Type::Index, winners(in_row(i, {place / count_, place % count_}))), length_);
      });
      if (pieces.is(1)) return winners;
    }
  }

  Tensor by_merging(int64_t run) {
    const Tensor keys = graph_.map(dtype_for(key_.type()), joined(rows_, {length_}),
                                   [&](const Index& i) { return key_at(i, i.back()); });
    key_ = keys(joined(graph::vars_over(rows_), {var(rank_ + 1, length_)}));
    Tensor runs = sorted_pieces(ceil_div(length_, run), run, min(count_, run),
                                [](const Index&, const Expr& place) { return place; });
    for (; graph_.symbols.decide(length_ > run); run *= 2) runs = merged(runs, run);
    return runs;
  }

 private:
  Index in_row(const Index& index, const Index& rest) const { return joined(head(index, rank_), rest); }

  Expr key_at(const Index& row, const Expr& position) const {
    const Expr at = cast(Type::Index, position);
    return select(at < length_, substitute(key_, in_row(row, {0, at})), identity_of(Reducer::Min, key_.type()));
  }

  // The positions of the least keys of each piece: [rows..., pieces, count].
  Tensor sorted_pieces(const Expr& pieces, const Expr& size, const Expr& count,
                       FunctionRef<Expr(const Index& row, const Expr& place)> position) {
    const Tensor keys = graph_.map(dtype_for(key_.type()), joined(rows_, {pieces, size}),
                                   [&](const Index& i) { return key_at(i, position(i, i[rank_] * size + i.back())); });
    const Tensor order = graph_.sort(keys, false, count);
    return graph_.map(DType::Int32, order.shape(),
                      [&](const Index& i) { return position(i, i[rank_] * size + cast(Type::Index, order(i))); });
  }

  // An element's new place is its place in its own run plus, by bisection, how many of the other run precede it.
  // Those that land beyond the count are dropped.
  Tensor merged(const Tensor& runs, int64_t run) {
    const auto target = [&](const Index& i) {
      const Expr is_first = eq(i[rank_] % 2, 0);
      const Expr other_run = i[rank_] + 1 - i[rank_] % 2 * 2;
      const Expr own = key_at(i, runs(i));
      Expr before = cast(Type::I32, 0);
      for (int64_t stride = run; stride > 0; stride /= 2) {
        if (stride > count_->range.max) continue;
        const Expr probe = cast(Type::Index, before) + stride - 1;
        const Expr other = key_at(i, runs(in_row(i, {other_run, probe})));
        const Expr precedes = other < own || (eq(other, own) && !is_first);
        before = select(other_run < runs.dim(-2) && probe < runs.dim(-1) && precedes, before + stride, before);
      }
      return in_row(i, {i[rank_] / 2, i.back() + cast(Type::Index, before)});
    };
    const Exprs shape = joined(rows_, {ceil_div(length_, 2 * run), min(count_, 2 * run)});
    return graph_.scatter(filled(graph_, DType::Int32, shape, length_), runs.shape(), target,
                          [&](const Index& i) { return runs(i); });
  }

  graph::Graph& graph_;
  int rank_;
  Exprs rows_;
  Expr length_;
  Expr count_;
  Expr key_;
};

}  // namespace

void expand_sorts(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const DeviceProfile::Rewrites& tuning = compilation.profile().rewrites;
  const int count = graph.size();
  for (int id = 0; id < count; ++id) {
    Definition& sort = graph[id];
    if (sort.kind != Kind::Sort && sort.kind != Kind::Suppress) continue;
    sort.body[0] = std::exchange(sort.descending, false) ? !sortable(sort.body[0]) : sortable(sort.body[0]);
    if (sort.kind == Kind::Suppress || sort.shape.back().is(0)) continue;
    const Expr is_few = sort.shape.back() <= tuning.sorted_run / 2;
    const Expr& length = sort.extents[0];
    if (graph.symbols.decide(length <= tuning.sorted_run || (is_few && length <= tuning.sorted_piece))) continue;

    const int first = graph.size();
    Sorter sorter(graph, sort);
    const Tensor order =
        graph.symbols.decide(is_few) ? sorter.by_rounds(tuning.sorted_piece) : sorter.by_merging(tuning.sorted_run);
    for (int added = first; added < graph.size(); ++added) graph[added].origin = sort.origin;
    compilation.redefine(id, order(graph::inserted(axes_of(sort), order.rank() - 2, 0)));
  }
}

}  // namespace kiln::compile
