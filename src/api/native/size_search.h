#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"

// The search for sizes that a model accepts. A model says nothing of them but through its errors.
namespace kiln::api {

using Sizes = std::vector<int64_t>;

struct Refusal {
  /// How far into the model the run got.
  int depth = 0;
  /// Those that the error holds, among which are usually what was expected and what came.
  Sizes numbers;
};

/// Climbs from `start` to sizes that get further into the model, until `attempt` gives no refusal or the search gives
/// up. The sizes that are marked as `lengths` also change together. Gives the sizes that got furthest.
Sizes search_sizes(Sizes start, const std::vector<bool>& lengths,
                   FunctionRef<std::optional<Refusal>(const Sizes&)> attempt);

}  // namespace kiln::api
