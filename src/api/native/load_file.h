#pragma once

#include "api/load.h"
#include "base/function_ref.h"

namespace kiln::api {

/// As Session::from_file, with the reader that `adapt` makes of the file's.
Session load_file(const std::string& path, SessionOptions options, FunctionRef<ModelReader(ModelReader)> adapt);

}  // namespace kiln::api
