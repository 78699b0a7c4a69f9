#pragma once

#include <optional>
#include <string>

#include "kiln/kiln.h"

namespace kiln::cli {

/// The defaults are those of ONNX's backend tests.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
};

/// Float16, bfloat16, float32 and float64.
bool has_fractions(DType dtype);

/// How the tensors differ, if they do. Floats may differ by absolute + relative * |expected|, and NaN equals NaN;
/// all else is exact.
std::optional<std::string> mismatch(const Tensor& expected, const Tensor& actual, Tolerance tolerance);

/// The L2 distance relative to the norm of `expected`. Infinite where types, shapes, NaNs or infinities differ.
double relative_error(const Tensor& expected, const Tensor& actual);

}  // namespace kiln::cli
