#include "onnx/ops/vision/resize_axis.h"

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

// ONNX Runtime takes a position this close to a half for a tie.
constexpr float kTieWidth = 1e-6F;

float rounded(float position, Rounding rounding) {
  const float below = std::floor(position);
  const float past_half = position - below - 0.5F;
  switch (rounding) {
    case Rounding::PreferFloor: return past_half > kTieWidth ? below + 1 : below;
    case Rounding::PreferCeil: return past_half >= -kTieWidth ? below + 1 : below;
    case Rounding::Ceil: return std::ceil(position);
    case Rounding::Floor: break;
  }
  return below;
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
  if (geometry_.scale && transform != Transform::AlignCorners) {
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
    case Transform::AlignCorners: set(input() - 1, 0, output() - 1); break;
    default: set(inputs * 2, inputs - outputs, outputs * 2);
  }
  // A kernel's indices have 32 bits, and rounding multiplies the numerator by 4.
  if (!symbols.decide(numerator(output()) + denominator_ < (1 << 29))) step_ = {};
}

/// The same float32 operations as ONNX Runtime, so that positions near a tie fall on the same side.
std::vector<float> ResizeAxis::host_positions() const {
  const int64_t count = graph_->symbols.pin(output());
  const auto inputs = static_cast<float>(graph_->symbols.pin(input()));
  const auto outputs = static_cast<float>(count);
  const float scale = geometry_.scale.value_or(outputs / inputs);
  const float start = geometry_.crop_start;
  const float end = geometry_.crop_end;
  const auto position = [&](float place) {
    const float centred = (place + 0.5F) / scale - 0.5F;
    switch (geometry_.transform) {
      case Transform::HalfPixel: return centred;
      case Transform::HalfPixelSymmetric:
        return static_cast<float>(inputs / 2 * (1 - outputs / (scale * inputs)) + (place + 0.5) / scale - 0.5);
      case Transform::PytorchHalfPixel: return count > 1 ? centred : 0;
      case Transform::AlignCorners: return count > 1 ? place * (inputs - 1) / (outputs - 1) : 0;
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

/// In float32 the scale output / input is rounded, which can push a position that is exactly on a tie to one side.
/// This gives that side, as -1, 0 or 1, without a table: the quotient moves if its error is over half its last place.
Expr ResizeAxis::tie_nudge(const Expr& place, Rounding rounding) const {
  if (geometry_.scale || geometry_.transform == Transform::AlignCorners) return 0;
  const Expr error = cast(Type::F32, cast(Type::F64, scale()) * input() / output() - 1);
  const Expr doubled = geometry_.transform == Transform::Asymmetric ? place * 2 : place * 2 + 1;
  // At a tie this division leaves no remainder, and doubling does not change a mantissa.
  const Expr halves = doubled * input() / output();
  const Expr bits = bitcast(Type::U32, cast(Type::F32, halves)) & 0x7fffff;
  const Expr mantissa = bitcast(Type::F32, bits | 0x3f800000);
  // Below 16, a last place is within kTieWidth.
  const int least = rounding == Rounding::Floor || rounding == Rounding::Ceil ? 0 : 32;
  const Expr falls = halves > least && select(eq(bits, 0), 2, mantissa) * error > 0x1p-24;
  const Expr rises = halves >= std::max(least, 1) && mantissa * error < -0x1p-24;
  return select(falls, -1, select(rises, 1, 0));
}

Expr ResizeAxis::rounded_position(const Expr& place, Rounding rounding, const Expr& nudge) const {
  const Expr top = numerator(place) * 4 + nudge;
  const Expr bottom = denominator_ * 4;
  const Expr bias = rounding == Rounding::Floor  ? 0
                    : rounding == Rounding::Ceil ? bottom - 1
                                                 : denominator_ * 2 - (rounding == Rounding::PreferFloor ? 1 : 0);
  return clamp((top + bias) / bottom, 0, input() - 1);
}

Expr ResizeAxis::nearest(const Expr& place, Rounding rounding) const {
  if (is_identity()) return place;
  const bool is_dynamic = !input().is_constant() || !output().is_constant();
  if (step_.defined() && is_dynamic && geometry_.transform != Transform::HalfPixelSymmetric) {
    return rounded_position(place, rounding, tie_nudge(place, rounding));
  }
  Ints indices;
  bool is_exact = step_.defined() && !is_dynamic;
  const int64_t last = graph_->symbols.hint(input()) - 1;
  for (const float value : host_positions()) {
    const int64_t index = std::clamp<int64_t>(static_cast<int64_t>(rounded(value, rounding)), 0, last);
    is_exact = is_exact && rounded_position(indices.size(), rounding, 0).integer() == index;
    indices.push_back(index);
  }
  if (is_exact) return rounded_position(place, rounding, 0);
  return clamp(cast(Type::Index, integer_table(*graph_, DType::Int32, indices)({place})), 0, last);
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
