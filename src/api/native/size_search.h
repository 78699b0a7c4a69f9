#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"

// The search for sizes that a model accepts. A model says nothing of them but through its errors.
namespace kiln::api {

using Sizes = std::vector<int64_t>;

/// For each input, the positions among the sizes of those that are lengths, and not batches.
using Lengths = std::vector<std::vector<size_t>>;

struct Refusal {
  /// How far into the model the run got.
  int depth = 0;
  /// Those that the error holds, among which are usually what was expected and what came.
  Sizes numbers;
};

/// Climbs from `start` to sizes that get further into the model, until `attempt` gives no refusal or the search gives
/// up. Lengths also change together. Gives the sizes that got furthest.
Sizes search_sizes(Sizes start, const Lengths& lengths, FunctionRef<std::optional<Refusal>(const Sizes&)> attempt);

}  // namespace kiln::api
