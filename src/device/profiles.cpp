// The table of profiles. Each names only what differs from the defaults in profile.h.
#include <algorithm>

#include "base/error.h"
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

constexpr DeviceProfile kCpu{
    .name = "cpu",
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
};

// The first whose keyword an adapter has is taken, and otherwise the last.
constexpr DeviceProfile kGpus[] = {
    {.name = "nvidia", .keywords = "nvidia geforce quadro"},
    {.name = "apple", .keywords = "apple", .cores = 8, .busy_threads = 8192},
    {.name = "intel", .keywords = "intel", .cores = 6, .busy_threads = 8192},
    {.name = "amd", .keywords = "amd radeon rdna", .cores = 12, .busy_threads = 8192},
    {.name = "adreno", .keywords = "adreno qualcomm", .cores = 6, .busy_threads = 8192},
    {.name = "mali", .keywords = "mali immortalis arm", .cores = 8, .busy_threads = 8192},
    // It takes seconds to compile a kernel with barriers.
    {.name = "swiftshader",
     .keywords = "swiftshader",
     .is_software = true,
     .avoids_barriers = true,
     .windows = {.taps = 1}},
    {.name = "software", .is_software = true},
    {.name = "portable", .cores = 16, .busy_threads = 16384},
};

// In lower case. Digits part them as spaces do.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words(1);
  for (const char character : text) {
    const char lower = static_cast<char>(character | 0x20);
    if (lower >= 'a' && lower <= 'z') {
      words.back() += lower;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

}  // namespace

const DeviceProfile& default_profile() { return kGpus[0]; }

std::span<const DeviceProfile> gpu_profiles() { return kGpus; }

const DeviceProfile& profile_for(const host::DeviceInfo& info, const DeviceOptions& options) {
  if (info.is_cpu) return kCpu;
  const DeviceProfile& portable = gpu_profiles().back();
  // At the default limits any adapter stands in for the weakest GPU.
  if (options.default_limits || options.compatibility_limits) return portable;
  const std::vector<std::string> words = words_of(info.adapter);
  for (const DeviceProfile& profile : kGpus) {
    // A software adapter may name the maker of its processor.
    if (profile.is_software != info.software) continue;
    const std::vector<std::string> keywords = words_of(profile.keywords);
    if (keywords.empty() || std::ranges::find_first_of(words, keywords) != words.end())
      return profile.most_threads <= info.max_threads || info.software ? profile : portable;
  }
  return portable;
}

const DeviceProfile& profile_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const DeviceProfile& profile : kGpus) {
    if (profile.name == name) return profile;
    names.push_back(profile.name);
  }
  fail("expected one of the device profiles ", join(names, ", "), ", got \"", name, '"');
}

}  // namespace kiln
