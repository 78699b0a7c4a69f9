#include "runtime/plans/plan_cache.h"

#include <algorithm>
#include <cmath>

#include "onnx/trace/boundary.h"

namespace kiln::runtime {
namespace {

/// The same for the variants of one segment.
const void* identity_of(const SegmentRef& compiled) {
  return compiled->traced ? static_cast<const void*>(compiled->traced.get()) : compiled.get();
}

}  // namespace

onnx::Segment TracedSegment::copy(const onnx::Segment& segment, std::span<const int64_t> symbols) {
  const graph::Graph& original = *segment.graph;
  onnx::Segment result = segment;
  result.boundary = std::make_shared<onnx::Segment::Boundary>(*segment.boundary);
  result.boundary->accepted.reset();
  result.graph = std::make_shared<graph::Graph>();
  graph::Graph& graph = *result.graph;
  for (int id = 0; id < original.size(); ++id) graph.add(original[id]);
  graph.profile = original.profile;
  graph.origins = original.origins;
  graph.inputs = original.inputs;
  graph.outputs = original.outputs;
  graph.symbols = original.symbols;
  // Any further symbols are the compiler's.
  if (!symbols.empty()) graph.symbols.set_hints(symbols);
  return result;
}

SegmentRef PlanCache::find(const onnx::Frame& frame, onnx::Ints& symbols) {
  std::vector<SegmentRef>& candidates = segments[frame.position];
  auto nearest = candidates.end();
  double least = INFINITY;
  // Variants are a whole ratio apart, so none is nearer than one that is within half of it.
  for (auto compiled = candidates.begin(); compiled != candidates.end() && least * least > SizeClass::kRatio;
       ++compiled) {
    std::optional<onnx::Ints> bound = (*compiled)->segment.bind(frame);
    const double distance = bound ? (*compiled)->sizes.distance(*bound) : INFINITY;
    if (distance >= least) continue;
    least = distance;
    nearest = compiled;
    symbols = std::move(*bound);
  }
  if (nearest == candidates.end()) return nullptr;
  std::rotate(candidates.begin(), nearest, nearest + 1);
  return candidates.front();
}

void PlanCache::add(int position, SegmentRef compiled) {
  std::vector<SegmentRef>& candidates = segments[position];
  candidates.insert(candidates.begin(), std::move(compiled));
  std::vector<const void*> distinct;
  for (const SegmentRef& candidate : candidates) {
    if (std::ranges::count(distinct, identity_of(candidate)) == 0) distinct.push_back(identity_of(candidate));
  }
  if (distinct.size() <= kMaxSegments) return;
  std::erase_if(candidates, [&](const SegmentRef& candidate) { return identity_of(candidate) == distinct.back(); });
}

void PlanCache::add_variant(const SegmentRef& known, SegmentRef variant, bool replaces) {
  std::vector<SegmentRef>& candidates = segments[known->segment.boundary->start];
  const auto place = std::ranges::find(candidates, known);
  if (place == candidates.end()) return;
  if (replaces) {
    *place = std::move(variant);
  } else {
    ++known->traced->variants;
    candidates.insert(place, std::move(variant));
  }
}

}  // namespace kiln::runtime
