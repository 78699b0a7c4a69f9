#include "tensor/routing.h"

#include "device/profile.h"

namespace kiln::graph {
namespace {

Expr position_in(const Tensor& table, const Expr& at, const Expr& last) {
  return clamp(cast(Type::Index, table({at})), 0, last);
}

}  // namespace

Routing::Routing(const Tensor& choices, const Expr& groups)
    : choices_per_token_(choices.dim(1)), last_group_(groups - 1), tile_groups_(reshape(choices, {choices.size()})) {
  Graph& graph = choices.graph();
  if (graph.symbols.decide(groups > 0 && choices.size() >= groups * graph.profile->rewrites.least_sorted_choices))
    sort_into_tiles(groups);
}

/// A counting sort. Each group starts a new tile, and rows that are left over repeat the first choice.
void Routing::sort_into_tiles(const Expr& groups) {
  Graph& graph = tile_groups_.graph();
  rows_ = graph.profile->rewrites.expert_rows;
  const Expr count = tile_groups_.dim(0);
  const Expr tiles = count / rows_ + groups;
  const Tensor ranks = graph.scan(Reducer::Sum, DType::Int32, {groups, count}, 1,
                                  [&](const Index& at) { return eq(group_of(at[1]), at[0]); });
  const auto tiles_of = [&](const Expr& group) { return (ranks({group, count - 1}) + (rows_ - 1)) / rows_; };
  const Tensor ends =
      graph.scan(Reducer::Sum, DType::Int32, {groups}, 0, [&](const Index& at) { return tiles_of(at[0]); });
  slot_of_choice_ = graph.map(DType::Int32, {count}, [&](const Index& at) {
    const Expr group = group_of(at[0]);
    return (ends({group}) - tiles_of(group)) * rows_ + ranks({group, at[0]}) - 1;
  });
  choice_in_slot_ = graph.scatter(
      filled(graph, DType::Int32, {tiles * rows_}, 0), {count},
      [&](const Index& at) { return Index{cast(Type::Index, slot_of_choice_(at))}; },
      [](const Index& at) { return at[0]; });
  tile_groups_ = graph.reduce(Reducer::Sum, DType::Int32, {tiles}, {groups},
                              [&](const Index& at, const Index& step) { return ends(step) <= at[0]; });
}

Expr Routing::group_of(const Expr& tile) const { return position_in(tile_groups_, tile, last_group_); }

Tensor Routing::spread(const Tensor& x) const {
  return moved(x, {tile_groups_.dim(0), rows_, x.dim(1)}, [&](const Index& at) {
    const Expr choice =
        choice_in_slot_ ? position_in(choice_in_slot_, at[0] * rows_ + at[1], slot_of_choice_.dim(0) - 1) : at[0];
    return Index{choice / choices_per_token_, at[2]};
  });
}

Tensor Routing::multiply(const Tensor& rows, const Expr& width, ElementFn weight, const Tensor& bias) const {
  const Tensor sums = rows.graph().contract(
      widened(rows.dtype()), replaced(rows.shape(), 2, width), {rows.dim(2)},
      [&](const Index& at, const Index& step) { return rows({at[0], at[1], step[0]}); },
      [&](const Index& at, const Index& step) { return cast(rows.type(), weight({group_of(at[0]), at[2], step[0]})); });
  if (!bias) return sums;
  return rows.graph().map(sums.dtype(), sums.shape(),
                          [&](const Index& at) { return sums(at) + bias({group_of(at[0]), at[2]}); });
}

Expr Routing::collect(const Tensor& rows, const Index& at) const {
  const Expr choice = at[0] * choices_per_token_ + at[1];
  const Expr slot = slot_of_choice_ ? position_in(slot_of_choice_, choice, choice_in_slot_.dim(0) - 1) : choice;
  return rows({slot / rows_, slot % rows_, at[2]});
}

}  // namespace kiln::graph
