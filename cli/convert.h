#pragma once

#include "kiln/kiln.h"

namespace kiln::cli {

/// The tensor in another type. A float may be rounded to a narrower float; any other change of a value is an error.
/// Where either type is none of NumPy's, the tensor stays as it is.
Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace kiln::cli
