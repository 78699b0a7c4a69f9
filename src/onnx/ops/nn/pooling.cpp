#include "onnx/ops/nn/pooling.h"

#include <algorithm>

#include "onnx/ops/families.h"
#include "onnx/ops/nn/window.h"
#include "onnx/ops/shape/overwriting.h"

namespace kiln::onnx::ops {
namespace {

Shape kernel_attr(const Node& node, const Tensor& x) {
  require(!node.ints_attr("kernel_shape").empty(), "expected a kernel_shape with sizes, got an empty one");
  return to_exprs(sizes_attr(node, "kernel_shape", x.rank() - 2, 1));
}

struct Pool {
  Pool(const Node& node, Types types) : Pool(node, ranked_input(node, 0, types, 3)) {}
  Pool(const Node& node, const Tensor& input)
      : x(input), window(sliding_window(node, tail(x.shape(), 2), kernel_attr(node, x))) {}

  /// `term` gets the output index and an index of `x`. Taps in the padding give `fill`.
  Tensor over(Reducer reducer, DType dtype, const Expr& fill, TermFn term) const {
    const auto padded_term = [&](const Index& at, const Index& taps) {
      const Index position = window.position(tail(at, 2), taps);
      return select(window.covers(position), term(at, joined(head(at, 2), position)), fill);
    };
    return x.graph().reduce(reducer, dtype, joined(head(x.shape(), 2), window.output()), window.kernel(), padded_term);
  }

  Tensor sum(UnaryFn term) const {
    return over(Reducer::Sum, widened(x.dtype()), 0, [&](const Index&, const Index& from) { return term(x(from)); });
  }

  Tensor x;
  Window window;
};

Tensors max_pool(const Node& node) {
  const Pool pool(node, Types::Numbers);
  const Tensor& x = pool.x;
  const Tensor peaks = pool.over(Reducer::Max, x.dtype(), identity_of(Reducer::Max, x.type()),
                                 [&](const Index&, const Index& from) { return x(from); });
  if (!node.wants_output(1)) return {peaks};
  // Compared at full precision, since a stored float16 peak may have been rounded.
  const Tensor exact = pool.over(Reducer::Max, widened(x.dtype()), identity_of(Reducer::Max, x.type()),
                                 [&](const Index&, const Index& from) { return x(from); });
  const Tensor first = pool.over(Reducer::Min, DType::Int32, INT32_MAX, [&](const Index& at, const Index& from) {
    return select(x(from) < exact(at), INT32_MAX, flatten_index(from, x.shape()));
  });
  const bool column_major = flag_attr(node, "storage_order");
  const Tensor positions = elementwise(DType::Int64, first, [&](const Expr& position) {
    if (!column_major) return position;
    Shape shape = x.shape();
    Index index = unflatten_index(cast(Type::Index, position), shape);
    std::reverse(shape.begin() + 2, shape.end());
    std::reverse(index.begin() + 2, index.end());
    return flatten_index(index, shape);
  });
  return {peaks, positions};
}

/// How many taps of the window at `place` count towards its average.
Expr tap_count(const Slide& slide, const Expr& place, bool count_pads) {
  if (!slide.overhangs && (count_pads || (slide.pad_begin.is(0) && slide.pad_end.is(0)))) return slide.kernel;
  const Expr start = slide.position(place, 0);
  const Expr first = count_pads ? 0 : max(ceil_div(-start, slide.dilation), 0);
  const Expr end = count_pads ? slide.input + slide.pad_end : slide.input;
  return max(min(ceil_div(end - start, slide.dilation), slide.kernel) - first, 1);
}

Tensor average_pool(const Node& node) { return pooled_means(node, ranked_input(node, 0, Types::Floats, 3)); }

/// The p-norm, from a function that sums a term.
Tensor norm(const Node& node, FunctionRef<Tensor(UnaryFn)> sum) {
  const auto p = static_cast<double>(positive_attr(node, "p", 2));
  const Tensor sums = sum([&](const Expr& x) { return pow(abs(x), p); });
  return elementwise(node.input(0).dtype(), sums, [&](const Expr& total) { return pow(total, 1 / p); });
}

Tensor lp_pool(const Node& node) {
  return norm(node, [&](UnaryFn term) { return Pool(node, Types::Floats).sum(term); });
}

Tensor global_lp_pool(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  return norm(node, [&](UnaryFn term) {
    return reduce(Reducer::Sum, elementwise(widened(x.dtype()), x, term), axes_between(2, x.rank()));
  });
}

Tensor global_average_pool(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  return elementwise(x.dtype(), reduce(Reducer::Sum, x, axes_between(2, x.rank())),
                     [&](const Expr& sum) { return sum / product(tail(x.shape(), 2)); });
}

Tensor global_max_pool(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  return reduce(Reducer::Max, x.dtype(), x, axes_between(2, x.rank()), true, x);
}

Tensor max_unpool(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 3);
  const Tensor indices = shaped_input(node, 1, Types::Indices, x.shape());
  Shape shape = head(x.shape(), 2);
  for (const Slide& slide : window_attrs(node, tail(x.shape(), 2), kernel_attr(node, x)).slides) {
    shape.push_back((slide.input - 1) * slide.stride + slide.kernel - slide.pad_begin - slide.pad_end);
    require(node.symbols().decide(shape.back() > 0), "expected pads that leave an output, got larger ones");
  }
  if (node.has_input(2)) {
    shaped_input(node, 2, Types::Integers, {x.rank()});
    shape = shape_input(node, 2);
  }
  node.check_indices(indices, product(shape));
  const auto target = [&](const Index& at) {
    return unflatten_index(safe_position(indices(at), product(shape)), shape);
  };
  return overwritten(filled(node.graph(), x.dtype(), shape, 0), x, target);
}

constexpr Operator kOperators[] = {
    {"AveragePool", op<average_pool>},
    {"GlobalAveragePool", op<global_average_pool>},
    {"GlobalLpPool", op<global_lp_pool>},
    {"GlobalMaxPool", op<global_max_pool>},
    {"LpPool", op<lp_pool>},
    {"MaxPool", op<max_pool>},
    {"MaxUnpool", op<max_unpool>},
};

}  // namespace

Tensor pooled_means(const Node& node, const Tensor& x) {
  const Pool pool(node, x);
  const bool count_pads = flag_attr(node, "count_include_pad");
  const Tensor sums = pool.sum([](const Expr& value) { return value; });
  return node.graph().map(x.dtype(), sums.shape(), [&](const Index& at) {
    Expr count = 1;
    for (int axis = 0; axis < pool.window.rank(); ++axis) {
      count = count * tap_count(pool.window.slides[axis], at[2 + axis], count_pads);
    }
    return sums(at) / count;
  });
}

Family pooling_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
