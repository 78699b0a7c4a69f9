#include "base/error.h"

namespace kiln {

void throw_error(const std::string& message) { throw Error(message); }

void throw_internal_error(const std::string& message) { throw InternalError("internal error in Kiln: " + message); }

}  // namespace kiln
