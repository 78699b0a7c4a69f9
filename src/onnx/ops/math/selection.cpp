// Operators that sort, or whose result has a size that depends on data. For those, a first half works at full size
// and leaves a count; the second half cuts the result to that count.
#include <algorithm>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

Expr position_in(const Tensor& positions, const Index& at, const Expr& extent) {
  return max(min(cast(Type::Index, positions(at)), extent - 1), 0);
}

Tensors top_k(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  const int axis = axis_attr(node, x.rank(), -1);
  const Expr count = node.has_attr("k") ? node.int_attr("k") : size_input(node, 1);
  if (!node.symbols().decide(count >= 0 && count <= x.dim(axis))) {
    fail("expected k from 0 to ", node.symbols().hint(x.dim(axis)), ", got ", node.symbols().hint(count));
  }
  Axes order = axes_between(0, x.rank());
  std::swap(order[axis], order.back());
  const Tensor ranking = node.graph().sort(transpose(x, order), strict_flag_attr(node, "largest", true), count);
  const Tensor best = transpose(ranking, order);
  const auto source = [&](const Index& at) { return replaced(at, axis, position_in(best, at, x.dim(axis))); };
  return {moved(x, best.shape(), source), retyped(best, DType::Int64)};
}

struct Compaction {
  Tensor ordinals;   // how many are kept up to each place, inclusive
  Tensor positions;  // the places of the kept ones, then `size` at least once
  Tensor count;
};

Compaction compact(Graph& graph, const Expr& size, UnaryFn keeps) {
  const Tensor ordinals =
      graph.scan(Reducer::Sum, DType::Int32, {size}, 0, [&](const Index& at) { return keeps(at[0]); });
  const auto target = [&](const Index& at) {
    return Index{select(keeps(at[0]), cast(Type::Index, ordinals(at)) - 1, -1)};
  };
  const Tensor positions = graph.scatter(filled(graph, DType::Int32, {size + 1}, size), {size}, target,
                                         [](const Index& at) { return at[0]; });
  return {ordinals, positions,
          filled(graph, DType::Int32, {}, graph.symbols.equal(size, 0) ? 0 : ordinals({size - 1}))};
}

Tensors find_nonzero(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::NumbersOrBool);
  const Compaction found = compact(node.graph(), x.size(), [&](const Expr& position) {
    return !eq(x(unflatten_index(position, x.shape())), cast(x.type(), 0));
  });
  // An empty tensor hands on all sizes but the first. As values, fixed ones would become symbols, and then no index
  // would be proven in range.
  const Tensor shaped = filled(node.graph(), DType::Bool, x.rank() == 0 ? Shape{0} : replaced(x.shape(), 0, 0), false);
  return {found.positions, shaped, found.count};
}

Tensor list_nonzero(const Node& node) {
  const Tensor positions = node.input(0);
  const Shape& shape = node.input(1).shape();
  return node.graph().map(DType::Int64, {shape.size(), size_input(node, 2)}, [&](const Index& at) {
    return choose(at[0], unflatten_index(position_in(positions, {at[1]}, positions.dim(0) - 1), shape));
  });
}

/// Input 0 and the axis to select along. Without that attribute the input is flattened.
std::pair<Tensor, int> selection_input(const Node& node) {
  const Tensor x = node.input(0);
  if (node.has_attr("axis")) return {x, axis_attr(node, x.rank(), {})};
  return {reshape(x, {x.size()}), 0};
}

Tensor select_slices(const Node& node, const Expr& count, UnaryFn position) {
  const auto [x, axis] = selection_input(node);
  return moved(x, replaced(x.shape(), axis, count),
               [&](const Index& at) { return replaced(at, axis, position(at[axis])); });
}

Tensors find_compressed(const Node& node) {
  const auto [x, axis] = selection_input(node);
  const Tensor condition = typed_input(node, 1, Types::Bool, 1);
  const Expr size = node.symbols().decide(condition.dim(0) <= x.dim(axis)) ? condition.dim(0) : x.dim(axis);
  const Compaction found = compact(node.graph(), size, [&](const Expr& position) { return condition({position}); });
  return {node.input(0), found.positions, found.count};
}

Tensor compress(const Node& node) {
  const auto [x, axis] = selection_input(node);
  return select_slices(node, size_input(node, 2),
                       [&](const Expr& place) { return position_in(node.input(1), {place}, x.dim(axis)); });
}

Tensors find_unique(const Node& node) {
  Graph& graph = node.graph();
  typed_input(node, 0, Types::NumbersOrBool);
  const auto [x, axis] = selection_input(node);
  const Expr& size = x.dim(axis);
  const Shape rest = removed(x.shape(), axis);
  const auto element = [&](const Tensor& order, const Expr& place, const Expr& column) {
    return x(inserted(unflatten_index(column, rest), axis, position_in(order, {place}, size)));
  };
  // Stable sorts, from the last element of a slice to its first, leave the slices in lexicographic order.
  Tensor order = graph.map(DType::Int32, {size}, [](const Index& at) { return at[0]; });
  const DType key_dtype = x.dtype() == DType::Bool ? DType::Int32 : x.dtype();
  for (int64_t column = graph.symbols.pin(product(rest)) - 1; column >= 0; --column) {
    const Tensor keys = graph.map(key_dtype, {size}, [&](const Index& at) { return element(order, at[0], column); });
    const Tensor sorted = graph.sort(keys, false);
    order = moved(order, {size}, [&](const Index& at) { return Index{position_in(sorted, at, size)}; });
  }
  const Tensor changes =
      graph.reduce(Reducer::Sum, DType::Int32, {size}, {product(rest)}, [&](const Index& at, const Index& step) {
        return !eq(element(order, at[0], step[0]), element(order, max(at[0] - 1, 0), step[0]));
      });
  const Compaction runs = compact(graph, size, [&](const Expr& place) { return eq(place, 0) || changes({place}) > 0; });
  const Tensor groups = graph.scatter(
      filled(graph, DType::Int32, {size}, 0), {size},
      [&](const Index& at) { return Index{position_in(order, at, size)}; },
      [&](const Index& at) { return runs.ordinals(at) - 1; });
  return {node.input(0), order, runs.positions, groups, runs.count};
}

Tensors unique(const Node& node) {
  Graph& graph = node.graph();
  const Tensor order = node.input(1);
  const Tensor starts = node.input(2);
  const Tensor groups = node.input(3);
  const Expr count = size_input(node, 4);
  const Expr& size = order.dim(0);
  const Tensor firsts = moved(order, {count}, [&](const Index& at) { return Index{position_in(starts, at, size)}; });
  const auto itself = [](const Index& at) { return at[0]; };
  // Which group each output is, and the reverse.
  Tensor listed = graph.map(DType::Int32, {count}, itself);
  Tensor places = listed;
  const auto group = [&](const Expr& place) { return position_in(listed, {place}, count); };
  if (!strict_flag_attr(node, "sorted", true)) {
    listed = graph.sort(firsts, false);
    places = graph.scatter(places, {count}, [&](const Index& at) { return Index{group(at[0])}; }, itself);
  }
  return {select_slices(node, count, [&](const Expr& place) { return position_in(firsts, {group(place)}, size); }),
          graph.map(DType::Int64, {count}, [&](const Index& at) { return firsts({group(at[0])}); }),
          graph.map(DType::Int64, {size}, [&](const Index& at) { return places({position_in(groups, at, count)}); }),
          graph.map(DType::Int64, {count},
                    [&](const Index& at) { return starts({group(at[0]) + 1}) - starts({group(at[0])}); })};
}

/// Boxes [..., 4] as [..., {low, high}, {y, x}].
Tensor corners_of(const Node& node, const Tensor& boxes) {
  const bool centred = flag_attr(node, "center_point_box");
  const int rank = boxes.rank() - 1;
  return node.graph().map(widened(boxes.dtype()), joined(head(boxes.shape(), rank), {2, 2}), [&](const Index& at) {
    const Expr a = boxes(joined(head(at, rank), {at.back()}));
    const Expr b = boxes(joined(head(at, rank), {at.back() + 2}));
    return select(eq(at[rank], 0), centred ? a - b * 0.5 : min(a, b), centred ? a + b * 0.5 : max(a, b));
  });
}

Expr overlaps(const Tensor& corners, const Index& a, const Index& b, const Expr& threshold) {
  Expr touches = true;
  Expr shared = 1;
  Expr area_a = 1;
  Expr area_b = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto low = [&](const Index& box) { return corners(joined(box, {0, axis})); };
    const auto high = [&](const Index& box) { return corners(joined(box, {1, axis})); };
    const Expr side = min(high(a), high(b)) - max(low(a), low(b));
    touches = touches && side > 0;
    shared = shared * side;
    area_a = area_a * (high(a) - low(a));
    area_b = area_b * (high(b) - low(b));
  }
  // The product settles an exact tie, which a GPU's division may not.
  const Expr either = area_a + area_b - shared;
  return touches && shared > threshold * either && shared / either > threshold;
}

Tensors suppress_boxes(const Node& node) {
  Graph& graph = node.graph();
  const Tensor scores = typed_input(node, 1, Types::Floats, 3);
  const Tensor boxes = shaped_input(node, 0, Types::Floats, {scores.dim(0), scores.dim(2), 4});
  const Expr limit = node.has_input(2) ? clamp(size_input(node, 2), 0, scores.dim(2)) : 0;
  const auto threshold = [&](int position, Type type) {
    return cast(type, scalar_input(node, position, Types::Floats));
  };
  const Tensor corners = corners_of(node, boxes);
  const auto is_candidate = [&](const Index& at) -> Expr {
    return node.has_input(4) ? scores(at) > threshold(4, scores.type()) : true;
  };
  const auto conflicts = [&](const Index& at, const Index& earlier) {
    return overlaps(corners, {at[0], at[2]}, {at[0], earlier[0]}, node.has_input(3) ? threshold(3, boxes.type()) : 0);
  };
  const Tensor kept = graph.suppress(scores, is_candidate, conflicts, limit);
  // For each class of each picture, how many boxes are listed before its own; and lastly how many in all.
  const Shape classes = head(scores.shape(), 2);
  const Tensor starts = graph.scan(Reducer::Sum, DType::Int32, {product(classes) + 1}, 0, [&](const Index& at) {
    return select(at[0] > 0, kept(joined(unflatten_index(max(at[0] - 1, 0), classes), {0})), 0);
  });
  return {kept, starts, filled(graph, DType::Int32, {}, starts({product(classes)}))};
}

Tensor list_boxes(const Node& node) {
  Graph& graph = node.graph();
  const Tensor kept = node.input(0);
  const Tensor starts = node.input(1);
  const Expr count = size_input(node, 2);
  const Shape classes = head(kept.shape(), 2);
  const Expr rows = product(classes);
  // By bisection, the last that starts at or before each place.
  const Tensor owners = graph.map(DType::Int32, {count}, [&](const Index& at) {
    int64_t span = 1;
    while (graph.symbols.decide(span < rows)) span *= 2;
    Expr row = cast(Type::I32, 0);
    while ((span /= 2) > 0) {
      row = select(cast(Type::Index, starts({min(cast(Type::Index, row + span), rows)})) <= at[0], row + span, row);
    }
    return row;
  });
  return graph.map(DType::Int64, {count, 3}, [&](const Index& at) {
    const Expr row = position_in(owners, {at[0]}, rows);
    const Index owner = unflatten_index(row, classes);
    const Expr place = clamp(1 + at[0] - cast(Type::Index, starts({row})), 0, kept.dim(2) - 1);
    return choose(at[1], joined(owner, {cast(Type::Index, kept(joined(owner, {place})))}));
  });
}

/// A detector's boxes [count,4] and scores [count,classes], each with any leading axes of size 1.
std::pair<Tensor, Tensor> detections(const Node& node) {
  const Tensor boxes = ranked_input(node, 0, Types::Floats, 2);
  const Tensor scores = ranked_input(node, 1, Types::Floats, 1);
  const Expr& count = boxes.dim(-2);
  const Expr classes = scores.rank() < boxes.rank() ? Expr(1) : scores.dim(-1);
  if (!node.symbols().decide(eq(boxes.dim(-1), 4) && eq(boxes.size(), count * 4) && count > 0 && classes > 0 &&
                             eq(scores.size(), count * classes))) {
    fail("expected boxes [1,count,4] and scores [1,count,classes], got ", describe(boxes), " and ", describe(scores));
  }
  return {reshape(boxes, {count, 4}), reshape(scores, {count, classes})};
}

/// Kiln's own suppression, whose result has a fixed size and so needs no count read back. Each box has its best class.
/// The rows are left, top, right, bottom, score and class, from the best score down, and then zeros with class -1.
Tensor best_boxes(const Node& node) {
  Graph& graph = node.graph();
  const auto [boxes, all_scores] = detections(node);
  const Expr& count = boxes.dim(0);
  const int64_t limit = positive_attr(node, "limit");
  const Tensor scores = graph.map(DType::Float32, all_scores.shape(), [&](const Index& at) {
    const Expr score = cast(Type::F32, all_scores(at));
    const Expr is_out = is_nan(score) || eq(at[1], node.int_attr("background", -1));
    return select(is_out, double{std::numeric_limits<float>::lowest()}, score);
  });
  const Tensor best = reshape(reduce(Reducer::Max, scores, {1}), {count});
  const Tensor classes = position_of(Reducer::Max, scores, 1, false, false);
  const Tensor corners = corners_of(node, boxes);
  const auto threshold = [&](int position) { return cast(Type::F32, scalar_input(node, position, Types::Floats)); };
  const Tensor kept = graph.suppress(
      best, [&](const Index& at) { return best(at) > threshold(3); },
      [&](const Index& at, const Index& earlier) {
        return eq(classes(at), classes(earlier)) && overlaps(corners, at, earlier, cast(corners.type(), threshold(2)));
      },
      min(count, limit));
  return graph.map(DType::Float32, {limit, 6}, [&](const Index& at) {
    const Expr box = position_in(kept, {1 + min(at[0], count)}, count);
    const Expr side = min(at[1], 3);
    const Expr corner = cast(Type::F32, corners({box, side / 2, side % 2}));
    const Expr value = select(at[1] < 4, corner, choose(at[1] - 4, {best({box}), cast(Type::F32, classes({box}))}));
    return select(at[0] < cast(Type::Index, kept({0})), value, select(eq(at[1], 5), -1.0, 0.0));
  });
}

constexpr Operator kOperators[] = {
    {"kiln.BestBoxes", op<best_boxes>},
    {"Compress", op<compress>, "", op<find_compressed>, 3},
    {"NonMaxSuppression", op<list_boxes>, "", op<suppress_boxes>, 3},
    {"NonZero", op<list_nonzero>, "", op<find_nonzero>, 3},
    {"TopK", op<top_k>},
    {"Unique", op<unique>, "", op<find_unique>, 5},
};

}  // namespace

Family selection_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
