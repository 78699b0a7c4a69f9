#pragma once

#include <string_view>

#include "kiln/kiln.h"

namespace kiln::cli {

/// The arrays of NumPy's .npz format, compressed or not.
NamedTensors decode_npz(std::string_view file);

}  // namespace kiln::cli
