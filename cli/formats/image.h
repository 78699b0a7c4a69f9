#pragma once

#include <string>

#include "kiln/kiln.h"

namespace kiln::cli {

/// Takes [H,W], [C,H,W] or [H,W,C] with 1, 3 or 4 channels, after any leading axes of size 1. Floats and bools run
/// from 0 to 1, and integers from 0 to 255.
std::string encode_png(const Tensor& image);

}  // namespace kiln::cli
