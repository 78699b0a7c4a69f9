#include "runtime/plan_cache.h"

#include <algorithm>

namespace kiln::runtime {

SegmentRef PlanCache::find(const onnx::Frame& frame, onnx::Ints& symbols) {
  std::vector<SegmentRef>& candidates = stages[frame.position];
  for (auto stage = candidates.begin(); stage != candidates.end(); ++stage) {
    if (std::optional<onnx::Ints> bound = (*stage)->segment.bind(frame)) {
      symbols = std::move(*bound);
      std::rotate(candidates.begin(), stage, stage + 1);
      return candidates.front();
    }
  }
  return nullptr;
}

void PlanCache::add(int position, SegmentRef stage) {
  std::vector<SegmentRef>& candidates = stages[position];
  if (candidates.size() == kMaxStages) candidates.pop_back();
  candidates.insert(candidates.begin(), std::move(stage));
}

}  // namespace kiln::runtime
