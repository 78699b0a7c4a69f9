#pragma once

#include "onnx/lower/code.h"

namespace kiln::onnx {

/// ONNX has no atan2, so PyTorch's exporters write
///
///     arc = Atan(y / x)
///     Where(x < 0, Where(y > 0, arc + π, arc - π), arc)
///
/// Node by node that is -π on the negative real axis, where atan2 is +π, and NaN at the origin. A real signal's
/// spectrum lies on that axis in its first and last bins, so a model that was trained on phases would get other ones.
/// This makes each such Where compute atan2 itself.
void recognise_atan2(Code& code);

}  // namespace kiln::onnx
