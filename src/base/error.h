#pragma once

#include "base/text.h"
#include "kiln/error.h"

namespace kiln {

/// A fault in Kiln itself, as opposed to one in the model, its inputs or the device.
class InternalError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_error(const std::string& message);
[[noreturn]] void throw_internal_error(const std::string& message);

/// One instance serves all messages whose parts have the same types.
template <class... Parts>
[[noreturn, gnu::noinline]] void fail_with_parts(Parts... parts) {
  throw_error(text_of_parts<Parts...>(parts...));
}

template <class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  fail_with_parts<TextPart<Parts>...>(parts...);
}

template <class... Parts>
[[gnu::always_inline]] inline void require(bool condition, const Parts&... parts) {
  if (!condition) fail(parts...);
}

template <class... Parts>
[[noreturn]] void bug(const Parts&... parts) {
  throw_internal_error(cat(parts...));
}

}  // namespace kiln
