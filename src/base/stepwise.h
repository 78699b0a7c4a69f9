#pragma once

#include <functional>
#include <optional>

namespace kiln {

/// Work that would hold a page's thread for too long. Each call takes a short step, and the last gives the result.
template <class Result>
using Stepwise = std::function<std::optional<Result>()>;

}  // namespace kiln
