#include "onnx/ops/vision/sampling.h"

namespace kiln::onnx::ops {
namespace {

Expr near_cubic(const Expr& distance, double a) { return ((a + 2) * distance - (a + 3)) * distance * distance + 1; }
Expr far_cubic(const Expr& distance, double a) { return a * (distance - 1) * (distance - 2) * (distance - 2); }

Expr interpolate_from(const Tensor& x, const std::vector<Taps>& axes, const Index& index, const Expr& valid) {
  if (index.size() == axes.size()) return select(valid, x(index), cast(x.type(), 0));
  Expr sum;
  for (const Tap& tap : axes[index.size()]) {
    Expr term = interpolate_from(x, axes, joined(index, {tap.index}), valid && tap.valid);
    if (!tap.weight.is(1)) {
      const Type type = is_float(x.dtype()) ? x.type() : Type::F32;
      term = cast(type, term) * cast(type, tap.weight);
    }
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

}  // namespace

Position split_position(const Expr& position) {
  // Far outside any tensor, yet with room for the offsets of taps.
  constexpr int kFar = 1 << 30;
  return {clamp(cast(Type::Index, floor(position)), -kFar, kFar), position - floor(position)};
}

Taps exactly(const Expr& index) { return {{index}}; }

Taps linear_taps(const Position& position) {
  if (position.fraction.is(0)) return exactly(position.whole);
  return {{position.whole, 1 - position.fraction}, {position.whole + 1, position.fraction}};
}

Taps cubic_taps(const Position& position, double a) {
  const auto& [whole, fraction] = position;
  if (fraction.is(0)) return exactly(whole);
  return {{whole - 1, far_cubic(1 + fraction, a)},
          {whole, near_cubic(fraction, a)},
          {whole + 1, near_cubic(1 - fraction, a)},
          {whole + 2, far_cubic(2 - fraction, a)}};
}

Expr cubic_weight(const Expr& distance, double a) {
  return select(distance <= 1, near_cubic(distance, a), select(distance < 2, far_cubic(distance, a), 0));
}

Taps edge_padded(Taps taps, const Expr& size) {
  for (Tap& tap : taps) tap.index = clamp(tap.index, 0, size - 1);
  return taps;
}

Taps zero_padded(Taps taps, const Expr& size) {
  for (Tap& tap : taps) tap.valid = is_inside(tap.index, size);
  return taps;
}

Expr interpolate(const Tensor& x, const std::vector<Taps>& axes) { return interpolate_from(x, axes, {}, true); }

}  // namespace kiln::onnx::ops
