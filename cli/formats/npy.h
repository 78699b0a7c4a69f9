#pragma once

#include <string>
#include <string_view>

#include "kiln/kiln.h"

// NumPy's .npy format.
namespace kiln::cli {

/// Takes either byte order and either axis order.
Tensor decode_npy(std::string_view file);

/// Bfloat16, which NumPy lacks, is widened to float32, and integers of fewer than 8 bits to bytes.
std::string encode_npy(const Tensor& tensor);

}  // namespace kiln::cli
