#include "backend/wgsl/lanes.h"

#include <algorithm>
#include <bit>

#include "backend/wgsl/operations.h"
#include "backend/wgsl/template_text.h"
#include "base/text.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kLanes =
#include "wgsl/lanes.inc"
    ;

}  // namespace

std::string lane_combination(Module& module, std::string_view name, const Lanes& lanes, Reducer reducer, Type type,
                             int width, std::string_view sharing) {
  const int leaders = lanes.uses_subgroups || lanes.count <= 16 ? lanes.count : lanes.count <= 64 ? 8 : 16;
  constexpr int kLargestSubgroup = 128;
  const int in_largest = std::clamp(kLargestSubgroup / lanes.stride, 1, lanes.count);
  const int span = leaders * lanes.stride;
  return expand_template(kLanes, {{"name", std::string(name)},
                                  {"values", cat(sharing.empty() ? name : sharing, "_values")},
                                  {"has_own_values", sharing.empty() ? "1" : "0"},
                                  {"type", type_name(type, width)},
                                  {"threads", cat(lanes.threads)},
                                  {"lanes", cat(lanes.count)},
                                  {"stride", cat(lanes.stride)},
                                  {"shuffles", cat(lanes.uses_subgroups ? std::countr_zero<unsigned>(in_largest) : 0)},
                                  {"leaders", cat(leaders)},
                                  {"followers", cat(lanes.count / leaders - 1)},
                                  {"span", lanes.is_rolled ? module.uniform(span) : cat(span)},
                                  {"combined", combination(module.library(), reducer, type, "value", "other", width)}});
}

}  // namespace kiln::wgsl
