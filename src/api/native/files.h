#pragma once

#include <memory>
#include <string>

#include "kiln/source.h"

namespace kiln::api {

std::shared_ptr<const Source> open_file(const std::string& path);

/// Opens external data, which must lie within the model's folder once links are followed.
std::shared_ptr<const Source> open_beside(const std::string& model_path, const std::string& location);

}  // namespace kiln::api
