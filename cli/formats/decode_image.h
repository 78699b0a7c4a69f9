#pragma once

#include <string_view>

#include "kiln/kiln.h"

namespace kiln::cli {

/// By the file's first bytes, whatever its name.
bool is_image(std::string_view file);
bool has_sixteen_bits(std::string_view file);

/// A PNG or JPEG as RGBA of [1,H,W,4], turned as its EXIF data says: uint16 for a 16-bit PNG, else uint8. The values
/// are the file's own, with no gamma or colour profile applied.
Tensor decode_image(std::string_view file);

}  // namespace kiln::cli
