#include "runtime/plan_cache.h"

#include <algorithm>

namespace kiln::runtime {

SegmentRef PlanCache::find(const onnx::Frame& frame, onnx::Ints& symbols) {
  std::vector<SegmentRef>& candidates = segments[frame.position];
  for (auto compiled = candidates.begin(); compiled != candidates.end(); ++compiled) {
    if (std::optional<onnx::Ints> bound = (*compiled)->segment.bind(frame)) {
      symbols = std::move(*bound);
      std::rotate(candidates.begin(), compiled, compiled + 1);
      return candidates.front();
    }
  }
  return nullptr;
}

void PlanCache::add(int position, SegmentRef compiled) {
  std::vector<SegmentRef>& candidates = segments[position];
  if (candidates.size() == kMaxSegments) candidates.pop_back();
  candidates.insert(candidates.begin(), std::move(compiled));
}

}  // namespace kiln::runtime
