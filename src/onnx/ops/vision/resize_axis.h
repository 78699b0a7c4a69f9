#pragma once

#include "onnx/ops/vision/sampling.h"

namespace kiln::onnx::ops {

enum class Transform : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  HalfPixelForNearest,
  CropAndResize,
};

enum class Rounding : uint8_t { PreferFloor, PreferCeil, Floor, Ceil };

/// Where the outputs along one axis of a Resize lie in the input. A GPU's division is not correctly rounded, so the
/// positions are exact fractions of integers, or else tables that the host computes in float32.
class ResizeAxis {
 public:
  struct Geometry {
    Transform transform = Transform::HalfPixel;
    Expr input;
    Expr output;
    std::optional<float> scale;  // output / input, where it is not given
    float crop_start = 0;
    float crop_end = 1;
  };

  ResizeAxis(Graph& graph, Geometry geometry);

  static Expr scaled_size(Symbols& symbols, const Expr& size, float scale);

  const Expr& input() const { return geometry_.input; }
  const Expr& output() const { return geometry_.output; }
  bool is_identity() const;
  Position position(const Expr& place) const;
  Expr nearest(const Expr& place, Rounding rounding) const;
  /// False where a crop reaches past the input.
  Expr is_covered(const Expr& place) const;
  bool shrinks() const;
  Expr scale() const;
  /// How many inputs lie within `outputs` outputs of a position, rounded up.
  Expr reach(int outputs) const;

 private:
  Expr numerator(const Expr& place) const { return place * step_ + offset_; }
  Expr tie_nudge(const Expr& place, Rounding rounding) const;
  Expr rounded_position(const Expr& place, Rounding rounding, const Expr& nudge) const;
  void find_fraction();
  std::vector<float> host_positions() const;

  Graph* graph_;
  Geometry geometry_;
  // A position is (place * step + offset) / denominator. Undefined where tables are needed.
  Expr step_;
  Expr offset_;
  Expr denominator_;
};

}  // namespace kiln::onnx::ops
