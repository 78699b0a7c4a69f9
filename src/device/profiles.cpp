// The table of profiles. Each names only what differs from the defaults in profile.h.
#include <algorithm>

#include "device/profile.h"
#include "kiln/device.h"
#include "kiln/device_options.h"

namespace kiln {

constexpr std::array<DeviceProfile::GemmCandidate, 4> DeviceProfile::kGemmCandidates{{
    {.tile = {.rows = 8, .threads_down = 8, .threads_across = 16, .depth = 4},
     .extra_turns = 0.37,
     .latency_us = 0.61,
     .work_us = 0.487},
    {.tile = {.rows = 4, .threads_down = 16, .threads_across = 8, .depth = 4},
     .extra_turns = 0.46,
     .latency_us = 0.57,
     .work_us = 0.292},
    {.tile = {.rows = 4, .threads_down = 32, .threads_across = 4, .depth = 2},
     .extra_turns = 0.68,
     .latency_us = 0.47,
     .work_us = 0.208},
    {.tile = {.rows = 4, .threads_down = 4, .threads_across = 8, .slices = 8, .depth = 2},
     .extra_turns = 0.89,
     .latency_us = 0.52,
     .work_us = 0.394},
}};

namespace {

using host::DeviceInfo;

// The first that applies is taken, so the default comes last.
constexpr DeviceProfile kProfiles[] = {
    {
        .name = "cpu",
        .applies = [](const DeviceInfo& info, const DeviceOptions&) { return info.is_cpu; },
        .has_float64 = true,
        .has_workgroups = false,
        // Its threads would not share the work within a patch of Winograd's transforms.
        .convolutions = {.least_winograd_channels = kUnlimited, .merged_weight_cost = 100},
        // It pays for converting float16, computes every arm of a select, and starts a kernel cheaply.
        .layout = {.has_panels = true,
                   .blocks_narrow_weights = false,
                   .most_widened_halves = kUnlimited,
                   .least_copied_concat = 4096},
        .fusion = {.dispatch_cost = 2e4, .round_trip_cost = 6, .most_statistics_terms = 0},
        .attention = {.most_head_size = kMostCpuHeadSize},
    },
    {
        .name = "swiftshader",
        // At the default limits it stands in for a real GPU.
        .applies =
            [](const DeviceInfo& info, const DeviceOptions& options) {
              return info.software && info.adapter.find("swiftshader") != std::string::npos && !options.default_limits;
            },
        // It takes seconds to compile a kernel that has them.
        .avoids_barriers = true,
        .windows = {.taps = 1},
    },
    {
        .name = "default",
        .applies = [](const DeviceInfo&, const DeviceOptions&) { return true; },
    },
};

}  // namespace

const DeviceProfile& default_profile() { return std::span(kProfiles).back(); }

const DeviceProfile& profile_for(const DeviceInfo& info, const DeviceOptions& options) {
  return *std::ranges::find_if(kProfiles, [&](const DeviceProfile& profile) { return profile.applies(info, options); });
}

}  // namespace kiln
