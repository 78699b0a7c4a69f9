#pragma once

#include "base/text.h"
#include "kiln/error.h"

namespace kiln {

/// A fault in Kiln itself, as opposed to one in the model, its inputs or the device.
class InternalError : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(cat(parts...));
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

template <class... Parts>
[[noreturn]] void bug(const Parts&... parts) {
  throw InternalError(cat("internal error in Kiln: ", parts...));
}

}  // namespace kiln
