#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kiln/source.h"

// A model's outline is all of its file but the weights. Loading cannot wait for bytes, so a host whose files are still
// arriving fetches the outline first. Like host.h, this serves Kiln's own hosts and is not a stable interface.
namespace kiln::host {

/// Where a tensor's data lies. A number that is not given, or is none, is negative.
struct WeightRange {
  /// Empty for the model's own file.
  std::string location;
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

struct OutlineStep {
  /// Found since the step before.
  std::vector<WeightRange> weights;
  /// The range to fetch before the next step, which reads no other. It is empty after the last. A negative size asks
  /// for the whole file, and is the last.
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

/// Call the result for each step. `model` need not know its size, and may give zeros past its end. The steps end early
/// where the file is malformed, which is for the load to report.
std::function<OutlineStep()> start_outline(std::shared_ptr<const Source> model);

}  // namespace kiln::host
