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

/// Where the outputs along one axis of a Resize lie in the input. The positions are exact fractions of integers, or
/// else a formula in float32, which the host tabulates where the sizes are fixed.
class ResizeAxis {
 public:
  struct Geometry {
    Transform transform = Transform::HalfPixel;
    Expr input;
    Expr output;
    Expr scale;  // a uniform F32, or undefined for output / input
    float crop_start = 0;
    float crop_end = 1;
  };

  ResizeAxis(Graph& graph, Geometry geometry);

  static Expr scaled_size(Symbols& symbols, const Expr& size, const Expr& scale);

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
  Expr rounded_position(const Expr& place, Rounding rounding) const;
  void find_fraction();
  bool is_dynamic() const;
  Expr real_position(const Expr& place) const;
  std::vector<float> host_positions() const;

  Graph* graph_;
  Geometry geometry_;
  // A position is (place * step + offset) / denominator. Undefined where reals are needed.
  Expr step_;
  Expr offset_;
  Expr denominator_;
};

}  // namespace kiln::onnx::ops
