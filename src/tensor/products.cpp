#include "tensor/products.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::graph {

Tensor matmul(DType dtype, const Tensor& a, const Tensor& b) {
  Symbols& symbols = a.graph().symbols;
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  if (a.rank() == 0 || b.rank() == 0 || !symbols.equal(a.dim(-1), b.dim(has_columns ? -2 : 0))) {
    fail("expected matrices whose inner sizes agree, got ", describe(a), " and ", describe(b));
  }
  const Shape a_batch = head(a.shape(), std::max(a.rank() - 2, 0));
  const Shape b_batch = head(b.shape(), std::max(b.rank() - 2, 0));
  Shape shape = broadcast_shapes(symbols, a_batch, b_batch);
  const int batch_rank = static_cast<int>(shape.size());
  if (has_rows) shape.push_back(a.dim(-2));
  if (has_columns) shape.push_back(b.dim(-1));
  const Expr& depth = a.dim(-1).is_constant() ? a.dim(-1) : b.dim(has_columns ? -2 : 0);
  return a.graph().contract(
      dtype, shape, {depth},
      [&](const Index& at, const Index& step) {
        const Index batch = broadcast_index(symbols, a_batch, head(at, batch_rank));
        return a(joined(batch, has_rows ? Index{at[batch_rank], step[0]} : step));
      },
      [&](const Index& at, const Index& step) {
        const Index batch = broadcast_index(symbols, b_batch, head(at, batch_rank));
        return b(joined(batch, has_columns ? Index{step[0], at.back()} : step));
      });
}

Shape Window::kernel() const {
  Shape shape;
  for (const Slide& slide : slides) shape.push_back(slide.kernel);
  return shape;
}

Shape Window::output() const {
  Shape shape;
  for (const Slide& slide : slides) shape.push_back(slide.output);
  return shape;
}

Index Window::position(const Index& place, const Index& taps) const {
  Index result;
  for (int axis = 0; axis < rank(); ++axis) result.push_back(slides[axis].position(place[axis], taps[axis]));
  return result;
}

Expr Window::covers(const Index& position) const {
  Expr inside = true;
  for (int axis = 0; axis < rank(); ++axis) {
    const Slide& slide = slides[axis];
    if (!slide.pad_begin.is(0)) inside = inside && position[axis] >= 0;
    if (!slide.pad_end.is(0) || slide.overhangs) inside = inside && position[axis] < slide.input;
  }
  return inside;
}

namespace {

Expr input_channel(const Expr& output, const Expr& outputs_per_group, const Expr& inputs_per_group, int64_t groups,
                   const Expr& channel_in_group) {
  return groups == 1 ? channel_in_group : output / outputs_per_group * inputs_per_group + channel_in_group;
}

/// The outputs of a transposed convolution come in cells of `stride` phases. All phases of a cell read the same
/// inputs, each through its own taps, so no product is spent on the zeros between inputs. Dilation breaks that.
bool has_phases(const Slide& slide) { return slide.stride > 1 && slide.dilation == 1; }

}  // namespace

Tensor convolve(DType dtype, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                FunctionRef<Expr(const Index&, const Index&, const Expr&)> data) {
  const int rank = window.rank();
  return x.graph().contract(
      dtype, joined({x.dim(0), weights.dim(0)}, window.output()), joined(window.kernel(), {weights.dim(1)}),
      [&](const Index& at, const Index& step) {
        return data(at, head(step, rank),
                    input_channel(at[1], weights.dim(0) / groups, weights.dim(1), groups, step[rank]));
      },
      [&](const Index& at, const Index& step) { return weights(joined({at[1], step[rank]}, head(step, rank))); });
}

Tensor convolve(DType dtype, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  return convolve(dtype, x, weights, window, groups, [&](const Index& at, const Index& taps, const Expr& channel) {
    const Index position = window.position(tail(at, 2), taps);
    return select(window.covers(position), x(joined({at[0], channel}, position)), 0);
  });
}

Tensor convolve_transposed(DType dtype, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  const int rank = window.rank();
  const Expr inputs_per_group = weights.dim(0) / groups;
  const Shape leading{x.dim(0), weights.dim(1) * groups};
  Shape cells;
  Shape phases;
  Shape taps;
  for (const Slide& slide : window.slides) {
    const int64_t period = has_phases(slide) ? slide.stride : 1;
    cells.push_back((slide.output - 1 + slide.pad_begin % period) / period + 1);
    taps.push_back(ceil_div(slide.kernel, period));
    if (has_phases(slide)) phases.emplace_back(period);
  }
  const auto channel = [&](const Index& at, const Index& step) {
    return input_channel(at[1], weights.dim(1), inputs_per_group, groups, step[rank]);
  };
  const Tensor sums = x.graph().contract(
      dtype, joined(joined(leading, cells), phases), joined(taps, {inputs_per_group}),
      [&](const Index& at, const Index& step) {
        Index source{at[0], channel(at, step)};
        Expr inside = true;
        for (int axis = 0; axis < rank; ++axis) {
          const Slide& slide = window.slides[axis];
          if (has_phases(slide)) {
            source.push_back(at[2 + axis] + slide.pad_begin / slide.stride - step[axis]);
          } else {
            const Expr spread = at[2 + axis] + slide.pad_begin - step[axis] * slide.dilation;
            source.push_back(spread / slide.stride);
            inside = inside && eq(spread % slide.stride, 0);
          }
          inside = inside && is_inside(source.back(), slide.input);
        }
        return select(inside, x(source), 0);
      },
      [&](const Index& at, const Index& step) {
        Index source{channel(at, step), at[1] % weights.dim(1)};
        Expr inside = true;
        int next_phase = 2 + rank;
        for (int axis = 0; axis < rank; ++axis) {
          const Slide& slide = window.slides[axis];
          source.push_back(has_phases(slide) ? step[axis] * slide.stride + at[next_phase++] : step[axis]);
          if (has_phases(slide)) inside = inside && source.back() < slide.kernel;
        }
        return select(inside, weights(source), 0);
      });
  return moved(sums, joined(leading, window.output()), [&](const Index& at) {
    Index source = at;
    for (int axis = 0; axis < rank; ++axis) {
      const Slide& slide = window.slides[axis];
      if (!has_phases(slide)) continue;
      const Expr shifted = at[2 + axis] + slide.pad_begin % slide.stride;
      source[2 + axis] = shifted / slide.stride;
      source.push_back(shifted % slide.stride);
    }
    return source;
  });
}

}  // namespace kiln::graph
