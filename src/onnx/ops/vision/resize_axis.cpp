#include "onnx/ops/vision/resize_axis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/expr/evaluate.h"

namespace kiln::onnx::ops {
namespace {

/// A scale as {numerator, denominator}, where both are small.
std::optional<std::pair<int64_t, int64_t>> as_ratio(const Expr& scale) {
  constexpr int64_t kLimit = 1024;
  if (!scale.is_constant() || scale->value.real > 0x1p20) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kLimit; denominator *= 2) {
    const double numerator = scale->value.real * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return std::pair(static_cast<int64_t>(numerator), denominator);
  }
  return std::nullopt;
}

// ONNX Runtime takes a position this close to a half for a tie.
constexpr double kTieWidth = 1e-6F;

Expr rounded(const Expr& position, Rounding rounding) {
  const auto [below, fraction] = split_position(position);
  const Expr past_half = fraction - 0.5;
  switch (rounding) {
    case Rounding::PreferFloor: return select(past_half > kTieWidth, below + 1, below);
    case Rounding::PreferCeil: return select(past_half >= -kTieWidth, below + 1, below);
    case Rounding::Ceil: return select(fraction > 0, below + 1, below);
    case Rounding::Floor: break;
  }
  return below;
}

}  // namespace

ResizeAxis::ResizeAxis(Graph& graph, Geometry geometry) : graph_(&graph), geometry_(std::move(geometry)) {
  find_fraction();
}

Expr ResizeAxis::scaled_size(Symbols& symbols, const Expr& size, const Expr& scale) {
  const auto ratio = as_ratio(scale);
  if (ratio && (ratio->second == 1 || !size.is_constant())) return size * ratio->first / ratio->second;
  const Expr scaled = scale * cast(Type::F32, size);
  if (!symbols.decide(scaled < 0x1p31))
    fail("expected an output size below 2^31, got ", evaluate(scaled, symbols.hints()).real);
  return clamp(cast(Type::Index, scaled), 0, INT32_MAX);
}

void ResizeAxis::find_fraction() {
  Symbols& symbols = graph_->symbols;
  const auto set = [&](const Expr& step, const Expr& offset, const Expr& denominator) {
    step_ = step;
    offset_ = offset;
    denominator_ = denominator;
  };
  const Transform transform = geometry_.transform;
  const bool cropped = transform == Transform::CropAndResize && (geometry_.crop_start != 0 || geometry_.crop_end != 1);
  if (!cropped && input() == output() && (!geometry_.scale.defined() || geometry_.scale.is(1))) {
    set(1, 0, 1);
    return;
  }
  if (transform == Transform::CropAndResize) return;
  if ((transform == Transform::PytorchHalfPixel || transform == Transform::AlignCorners) &&
      symbols.decide(output() <= 1)) {
    set(0, 0, 1);
    return;
  }
  // The scale is outputs / inputs.
  Expr outputs = output();
  Expr inputs = input();
  if (geometry_.scale.defined() && transform != Transform::AlignCorners) {
    const auto ratio = as_ratio(geometry_.scale);
    if (!ratio) return;
    outputs = ratio->first;
    inputs = ratio->second;
  } else if (outputs.is_constant() && inputs.is_constant()) {
    const int64_t common = std::max<int64_t>(std::gcd(symbols.hint(outputs), symbols.hint(inputs)), 1);
    outputs = outputs / common;
    inputs = inputs / common;
  }
  switch (transform) {
    case Transform::Asymmetric: set(inputs, 0, outputs); break;
    case Transform::HalfPixelForNearest: set(inputs * 2, inputs, outputs * 2); break;
    case Transform::HalfPixelSymmetric:
      set(inputs * 2, inputs - outputs + input() * outputs - output() * inputs, outputs * 2);
      break;
    case Transform::AlignCorners: set(input() - 1, 0, output() - 1); break;
    default: set(inputs * 2, inputs - outputs, outputs * 2);
  }
  // A kernel's indices have 32 bits, and rounding multiplies the numerator by 4.
  if (!symbols.decide(numerator(output()) + denominator_ < (1 << 29))) step_ = {};
}

/// The symmetric transform takes float64, which only the host has.
bool ResizeAxis::is_dynamic() const {
  return (!input().is_constant() || !output().is_constant()) && geometry_.transform != Transform::HalfPixelSymmetric;
}

/// The same float32 operations as ONNX Runtime, so that positions near a tie fall on the same side.
Expr ResizeAxis::real_position(const Expr& place) const {
  const Expr at = cast(Type::F32, place);
  const Expr inputs = cast(Type::F32, input());
  const Expr outputs = cast(Type::F32, output());
  const Expr last = inputs - 1;
  const Expr steps = max(outputs - 1, 1);
  Expr middle = (at + 0.5) / scale();
  switch (geometry_.transform) {
    case Transform::HalfPixel: return middle - 0.5;
    case Transform::HalfPixelSymmetric: {
      const Expr offset = cast(Type::F64, inputs / 2 * (1 - outputs / (scale() * inputs)));
      return cast(Type::F32, offset + cast(Type::F64, at + 0.5) / cast(Type::F64, scale()) - 0.5);
    }
    case Transform::PytorchHalfPixel: return select(output() > 1, middle - 0.5, 0);
    case Transform::AlignCorners: return at * last / steps;
    case Transform::Asymmetric: return at / scale();
    case Transform::HalfPixelForNearest: return middle;
    case Transform::CropAndResize: break;
  }
  const float start = geometry_.crop_start;
  const float end = geometry_.crop_end;
  return select(output() > 1, double{start} * last + at * double{end - start} * last / steps,
                double{0.5F * (start + end)} * last);
}

std::vector<float> ResizeAxis::host_positions() const {
  Symbols& symbols = graph_->symbols;
  const int64_t count = symbols.pin(output());
  symbols.pin(input());
  symbols.pin(bitcast(Type::I32, scale()));
  // A further symbol stands for the place.
  Ints values = symbols.hints();
  const Expr position = real_position(symbol(static_cast<int>(values.size())) - kSymbolRange.min);
  values.push_back(kSymbolRange.min);
  std::vector<float> positions;
  for (int64_t place = 0; place < count; ++place, ++values.back()) {
    const auto value = static_cast<float>(evaluate(position, values).real);
    positions.push_back(std::isnan(value) ? -1 : std::clamp(value, -0x1p30F, 0x1p30F));
  }
  return positions;
}

bool ResizeAxis::is_identity() const {
  return step_.defined() && step_ == denominator_ && offset_.is(0) && input() == output();
}

Position ResizeAxis::position(const Expr& place) const {
  if (step_.defined()) {
    const Expr remainder = numerator(place) % denominator_;
    return {numerator(place) / denominator_, remainder.is(0) ? 0.0 : cast(Type::F32, remainder) / denominator_};
  }
  if (is_dynamic()) return split_position(real_position(place));
  Ints wholes;
  std::vector<double> fractions;
  for (const float value : host_positions()) {
    wholes.push_back(static_cast<int64_t>(std::floor(value)));
    fractions.push_back(value - std::floor(value));
  }
  return {cast(Type::Index, integer_table(*graph_, DType::Int32, wholes)({place})),
          real_table(*graph_, DType::Float32, fractions)({place})};
}

Expr ResizeAxis::rounded_position(const Expr& place, Rounding rounding) const {
  const Expr top = numerator(place) * 4;
  const Expr bottom = denominator_ * 4;
  const Expr bias = rounding == Rounding::Floor  ? 0
                    : rounding == Rounding::Ceil ? bottom - 1
                                                 : denominator_ * 2 - (rounding == Rounding::PreferFloor ? 1 : 0);
  return clamp((top + bias) / bottom, 0, input() - 1);
}

Expr ResizeAxis::nearest(const Expr& place, Rounding rounding) const {
  if (is_identity()) return place;
  if (is_dynamic()) {
    // In float32 the scale output / input is rounded, which can push a position that is on a tie to one side.
    const bool is_exact =
        step_.defined() && (geometry_.scale.defined() || geometry_.transform == Transform::AlignCorners);
    return is_exact ? rounded_position(place, rounding)
                    : clamp(rounded(real_position(place), rounding), 0, input() - 1);
  }
  Ints indices;
  bool is_exact = step_.defined() && input().is_constant() && output().is_constant();
  const int64_t last = graph_->symbols.hint(input()) - 1;
  for (const float value : host_positions()) {
    const int64_t index =
        std::clamp<int64_t>(rounded(cast(Type::F32, double{value}), rounding)->value.integer, 0, last);
    is_exact = is_exact && rounded_position(indices.size(), rounding).integer() == index;
    indices.push_back(index);
  }
  if (is_exact) return rounded_position(place, rounding);
  return clamp(cast(Type::Index, integer_table(*graph_, DType::Int32, indices)({place})), 0, last);
}

Expr ResizeAxis::is_covered(const Expr& place) const {
  if (geometry_.transform != Transform::CropAndResize || is_identity()) return true;
  const auto [whole, fraction] = position(place);
  return whole >= 0 && select(fraction > 0, whole + 1, whole) < input();
}

bool ResizeAxis::shrinks() const {
  return graph_->symbols.decide(geometry_.scale.defined() ? geometry_.scale < 1 : output() < input());
}

Expr ResizeAxis::scale() const {
  return geometry_.scale.defined() ? geometry_.scale : cast(Type::F32, output()) / input();
}

Expr ResizeAxis::reach(int outputs) const {
  if (!geometry_.scale.defined()) return ceil_div(input() * outputs, output());
  return clamp(cast(Type::Index, ceil(outputs / cast(Type::F64, geometry_.scale))), 1, 1 << 29);
}

}  // namespace kiln::onnx::ops
