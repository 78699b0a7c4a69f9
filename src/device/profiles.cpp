// The table of profiles. Each names only what differs from the defaults in profile.h.
#include <algorithm>

#include "base/error.h"
#include "device/profile.h"
#include "device/target.h"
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
    .rewrites = {.sorted_run = INT32_MAX, .most_inlined_taps = 0},
    // Its threads would not share the work within a patch of Winograd's transforms.
    .convolutions = {.least_winograd_channels = kUnlimited, .merged_weight_cost = 100},
    // It pays for converting float16, computes every arm of a select, and starts a kernel cheaply.
    .layout = {.has_panels = true,
               .blocks_narrow_weights = false,
               .most_widened_halves = kUnlimited,
               .least_copied_concat = 4096},
    .fusion = {.dispatch_cost = 2e4,
               .round_trip_cost = 6,
               .most_statistics_terms = 0,
               .most_recurrence_terms = 0,
               .most_branches = 1},
    .attention = {.most_head_size = kMostCpuHeadSize},
};

// No small GPU was at hand to time tiles on, so their costs are counted: in instructions, of which a core runs 128 in
// each cycle at 1.25 GHz. `cores` below is a family's usual rate in such cores.
constexpr DeviceProfile::GemmCandidate counted(const Tile& tile) {
  constexpr double kInstructionsOfMicrosecond = 128 * 1250;
  constexpr double kCachedLoad = 8;
  constexpr double kStagedLoad = 40;
  const double vectors =
      (tile.rows * tile.threads_down + 4.0 * tile.columns * tile.threads_across) * tile.depth * tile.slices;
  const double products = 16.0 * tile.rows * tile.columns * tile.depth;
  const double loads = (tile.rows + 4.0 * tile.columns) * tile.depth;
  const double work = (products + kCachedLoad * loads) * tile.threads_down * tile.threads_across * tile.slices +
                      (tile.staging == Staging::None ? 0 : kStagedLoad * vectors);
  return {.tile = tile,
          .extra_turns = 4.0 / tile.depth,
          .latency_us = 0.6 + 0.1 * tile.depth,
          .work_us = work / kInstructionsOfMicrosecond};
}

constexpr DeviceProfile::GemmCandidate in_turn(Tile tile) {
  tile.staging = Staging::InTurn;
  return counted(tile);
}

constexpr auto kLarge32 = in_turn({.rows = 8, .threads_down = 16, .threads_across = 16, .depth = 4});
constexpr auto kLarge16 = in_turn({.rows = 4, .threads_down = 16, .threads_across = 16, .depth = 4});
constexpr auto kMedium = in_turn({.rows = 4, .threads_down = 16, .threads_across = 8, .depth = 4});
constexpr auto kNarrow = in_turn({.rows = 4, .threads_down = 32, .threads_across = 4, .depth = 2});
constexpr auto kShort = in_turn({.rows = 4, .threads_down = 4, .threads_across = 8, .slices = 4, .depth = 2});
constexpr auto kUnstaged = counted({.rows = 4, .threads_down = 8, .threads_across = 8, .staging = Staging::None});
constexpr auto kNarrowUnstaged =
    counted({.rows = 4, .threads_down = 32, .threads_across = 2, .staging = Staging::None});

// By the most sums that a thread keeps.
constexpr DeviceProfile::GemmCandidate kOf16Sums[] = {kLarge16, kMedium, kNarrow, kShort};
constexpr DeviceProfile::GemmCandidate kOf32Sums[] = {kLarge32, kLarge16, kMedium, kNarrow, kShort};
constexpr DeviceProfile::GemmCandidate kMostlyUnstaged[] = {kUnstaged, kNarrowUnstaged, kMedium, kShort};

// What fits a thread with 64 registers, the fewest of any family.
constexpr DeviceProfile small_gpu(std::string_view name, std::string_view keywords, double cores) {
  return {
      .name = name,
      .keywords = keywords,
      .cores = cores,
      .busy_threads = 1024 * cores,
      .most_lone_threads = 256,
      .least_slice = static_cast<int>(std::min(4 * cores, 64.0)),
      // A dispatch is worth less arithmetic than on a large GPU, and a byte of memory more.
      .convolutions = {.least_winograd_channels = 128,
                       .least_winograd_pixels = 1024,
                       .least_winograd_work = 0,
                       .winograd_share_of_binding = 6,
                       .merging_kernel_cost = 1e6},
      .fusion = {.dispatch_cost = 1e6,
                 .round_trip_cost = 60,
                 .most_recurrence_terms = 65536,
                 .recurrence_depth = 1,
                 .holds_weights = false,
                 .most_branches = 4,
                 .most_branch_work = 2e7},
      .elementwise = {.patch_width = 1},
      .windows = {.taps_of_one_output = 9, .is_rolled = true, .waves_for_four_outputs = kUnlimited},
      .gemm = {.candidates = kOf16Sums,
               .split_us = 10,
               .us_for_each_partial = 5e-3 / cores,
               .least_terms_of_halves = 5e7,
               .most_loads_of_halves = 1,
               .large = {.least_depth = kUnlimited}},
      // With fewer threads for a key, a head of 256 spills.
      .attention =
          {.most_decoding_threads_across = 64,
           .tile = {.rows = 2, .threads_down = 16, .threads_across = 16, .depth = 4, .staging = Staging::InTurn},
           .most_columns = 1,
           .least_keys_of_halves = 64},
  };
}

// With 96 registers or more.
constexpr DeviceProfile roomy_gpu(std::string_view name, std::string_view keywords, double cores) {
  DeviceProfile profile = small_gpu(name, keywords, cores);
  profile.windows = {};
  profile.gemm.candidates = kOf32Sums;
  profile.attention.most_columns = 2;
  return profile;
}

// It has the registers for 32 sums, but then holds too few threads. It has no instruction for a dot of bytes.
constexpr DeviceProfile apple() {
  DeviceProfile profile = roomy_gpu("apple", "apple", 8);
  profile.gemm.candidates = kOf16Sums;
  profile.has_byte_products = false;
  return profile;
}

constexpr DeviceProfile amd() {
  DeviceProfile profile = roomy_gpu("amd", "amd radeon rdna", 12);
  profile.attention.tile.rows = 4;
  return profile;
}

// Not all have a dot of signed bytes, which those with scales need. A product that computes a depthwise convolution as
// it loads would leave room for too few waves.
constexpr DeviceProfile adreno() {
  DeviceProfile profile = roomy_gpu("adreno", "adreno qualcomm", 6);
  profile.gemm.least_quantised_rows = kUnlimited;
  profile.rewrites.most_inlined_taps = 0;
  return profile;
}

// Its workgroup memory is ordinary cached memory.
constexpr DeviceProfile mali() {
  DeviceProfile profile = small_gpu("mali", "mali immortalis arm", 6);
  profile.gemm.candidates = kMostlyUnstaged;
  return profile;
}

constexpr DeviceProfile software() {
  DeviceProfile profile = small_gpu("software", "", 2);
  profile.is_software = true;
  profile.gemm.candidates = kMostlyUnstaged;
  return profile;
}

// The first whose keyword an adapter has is taken, and otherwise the last.
constexpr DeviceProfile kGpus[] = {
    {.name = "nvidia", .keywords = "nvidia geforce quadro"},
    apple(),
    small_gpu("intel", "intel", 6),
    amd(),
    adreno(),
    mali(),
    // It takes seconds to compile a kernel with barriers.
    {.name = "swiftshader",
     .keywords = "swiftshader",
     .is_software = true,
     .avoids_barriers = true,
     .has_byte_products = false,
     .most_lone_threads = 256,
     // Compiling takes longer with each word of workgroup memory.
     .rewrites = {.sorted_run = 256, .most_inlined_taps = 0},
     .fusion = {.most_recurrence_terms = 0, .most_branches = 1},
     .windows = {.taps = 1}},
    software(),
    // Filling a wide GPU costs a narrow one little, since large problems get the most efficient tile either way.
    small_gpu("portable", "", 24),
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
  if (has_default_limits(options)) return portable;
  const std::vector<std::string> words = words_of(info.adapter);
  for (const DeviceProfile& profile : kGpus) {
    // A software adapter may name the maker of its processor.
    if (profile.is_software != info.software) continue;
    const std::vector<std::string> keywords = words_of(profile.keywords);
    if (keywords.empty() || std::ranges::find_first_of(words, keywords) != words.end()) return profile;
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
