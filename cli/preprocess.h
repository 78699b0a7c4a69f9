#pragma once

#include "kiln/kiln.h"

namespace kiln::cli {

/// What is empty follows from the input's type and shape.
struct ImageOptions {
  std::string resize = "stretch";
  std::string channels;
  std::string layout;
  std::optional<double> scale;
  std::vector<double> mean{0};
  std::vector<double> deviation{1};
};

/// Makes an input of the result of decode_image.
Tensor preprocess(const Tensor& pixels, const ValueInfo& input, const ImageOptions& options);

}  // namespace kiln::cli
