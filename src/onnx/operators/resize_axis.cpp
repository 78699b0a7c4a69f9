#include "onnx/operators/resize_axis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::onnx::ops {
namespace {

/// A scale as {numerator, denominator}, where both are small.
std::optional<std::pair<int64_t, int64_t>> as_ratio(float scale) {
  constexpr int64_t kLimit = 1024;
  for (int64_t denominator = 1; denominator <= kLimit && scale <= 0x1p20; denominator *= 2) {
    const double numerator = static_cast<double>(scale) * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return std::pair(static_cast<int64_t>(numerator), denominator);
  }
  return std::nullopt;
}

float rounded(float position, Rounding rounding) {
  const float below = std::floor(position);
  const float fraction = position - below;
  const bool up = rounding == Rounding::Ceil          ? fraction > 0
                  : rounding == Rounding::PreferFloor ? fraction > 0.5F
                                                      : rounding == Rounding::PreferCeil && fraction >= 0.5F;
  return up ? below + 1 : below;
}

}  // namespace

ResizeAxis::ResizeAxis(Graph& graph, Geometry geometry) : graph_(&graph), geometry_(std::move(geometry)) {
  find_fraction();
}

Expr ResizeAxis::scaled_size(Symbols& symbols, const Expr& size, float scale) {
  const auto ratio = as_ratio(scale);
  if (ratio && (ratio->second == 1 || !size.is_constant())) return size * ratio->first / ratio->second;
  const float scaled = scale * static_cast<float>(symbols.pin(size));
  require(scaled < 0x1p31F, "expected an output size below 2^31, got ", static_cast<double>(scaled));
  return static_cast<int64_t>(scaled);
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
  if (!cropped && input() == output() && geometry_.scale.value_or(1) == 1) {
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
  if (geometry_.scale && (transform != Transform::AlignCorners || geometry_.fractional_length)) {
    const auto ratio = as_ratio(*geometry_.scale);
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
    case Transform::AlignCorners:
      if (geometry_.scale && geometry_.fractional_length) {
        set((input() - 1) * inputs, 0, input() * outputs - inputs);
      } else {
        set(input() - 1, 0, output() - 1);
      }
      break;
    default: set(inputs * 2, inputs - outputs, outputs * 2);
  }
  // A kernel's indices have 32 bits, and rounding to the nearest doubles the numerator.
  if (!symbols.decide(numerator(output()) + denominator_ < (1 << 30))) step_ = {};
}

/// The same float32 operations as ONNX Runtime, so that positions near a tie fall on the same side.
std::vector<float> ResizeAxis::host_positions() const {
  const int64_t count = graph_->symbols.pin(output());
  const auto inputs = static_cast<float>(graph_->symbols.pin(input()));
  const auto outputs = static_cast<float>(count);
  const float scale = geometry_.scale.value_or(outputs / inputs);
  const float length = geometry_.scale && geometry_.fractional_length ? scale * inputs : outputs;
  const float start = geometry_.crop_start;
  const float end = geometry_.crop_end;
  const auto position = [&](float place) {
    const float centred = (place + 0.5F) / scale - 0.5F;
    switch (geometry_.transform) {
      case Transform::HalfPixel: return centred;
      case Transform::HalfPixelSymmetric:
        return static_cast<float>(inputs / 2 * (1 - outputs / (scale * inputs)) + (place + 0.5) / scale - 0.5);
      case Transform::PytorchHalfPixel: return count > 1 ? centred : 0;
      case Transform::AlignCorners: return count > 1 ? place * (inputs - 1) / (length - 1) : 0;
      case Transform::Asymmetric: return place / scale;
      case Transform::HalfPixelForNearest: return (place + 0.5F) / scale;
      case Transform::CropAndResize: break;
    }
    if (count == 1) return 0.5F * (start + end) * (inputs - 1);
    return start * (inputs - 1) + place * (end - start) * (inputs - 1) / (outputs - 1);
  };
  std::vector<float> positions;
  for (int64_t place = 0; place < count; ++place) {
    const float value = position(static_cast<float>(place));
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
  Ints wholes;
  std::vector<double> fractions;
  for (const float value : host_positions()) {
    wholes.push_back(static_cast<int64_t>(std::floor(value)));
    fractions.push_back(value - std::floor(value));
  }
  return {cast(Type::Index, integer_table(*graph_, DType::Int32, wholes)({place})),
          real_table(*graph_, DType::Float32, fractions)({place})};
}

Expr ResizeAxis::exact_nearest(const Expr& place, Rounding rounding) const {
  if (rounding == Rounding::Floor) return numerator(place) / denominator_;
  if (rounding == Rounding::Ceil) return ceil_div(numerator(place), denominator_);
  return (numerator(place) * 2 + denominator_ - (rounding == Rounding::PreferFloor ? 1 : 0)) / (denominator_ * 2);
}

Expr ResizeAxis::nearest(const Expr& place, Rounding rounding) const {
  if (is_identity()) return place;
  const auto clamped = [&](const Expr& index) { return clamp(index, 0, input() - 1); };
  bool is_exact = step_.defined();
  if (is_exact && !(input().is_constant() && output().is_constant())) return clamped(exact_nearest(place, rounding));
  Ints indices;
  const int64_t last = graph_->symbols.hint(input()) - 1;
  for (const float value : host_positions()) {
    const int64_t index = std::clamp<int64_t>(static_cast<int64_t>(rounded(value, rounding)), 0, last);
    is_exact = is_exact && clamped(exact_nearest(indices.size(), rounding)).integer() == index;
    indices.push_back(index);
  }
  if (is_exact) return clamped(exact_nearest(place, rounding));
  return clamped(cast(Type::Index, integer_table(*graph_, DType::Int32, indices)({place})));
}

Expr ResizeAxis::is_covered(const Expr& place) const {
  if (geometry_.transform != Transform::CropAndResize || is_identity()) return true;
  const auto [whole, fraction] = position(place);
  return whole >= 0 && select(fraction > 0, whole + 1, whole) < input();
}

bool ResizeAxis::shrinks() const {
  return geometry_.scale ? *geometry_.scale < 1 : graph_->symbols.decide(output() < input());
}

Expr ResizeAxis::scale() const {
  return geometry_.scale ? cast(Type::F32, static_cast<double>(*geometry_.scale)) : cast(Type::F32, output()) / input();
}

Expr ResizeAxis::reach(int outputs) const {
  if (!geometry_.scale) return ceil_div(input() * outputs, output());
  return static_cast<int64_t>(std::min(std::ceil(outputs / static_cast<double>(*geometry_.scale)), 0x1p29));
}

}  // namespace kiln::onnx::ops
