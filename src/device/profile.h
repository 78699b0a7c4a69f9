#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "device/profiles.h"
#include "device/tile.h"

namespace kiln {

/// A size that no tensor reaches.
constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// Every number by which the compiler chooses among ways that give the same results, but for rounding. The defaults
/// were fitted to an NVIDIA H100. Sizes count elements, unless they say otherwise.
struct DeviceProfile {
  std::string_view name;
  /// It is chosen for an adapter that has one of these words in its name, in either case.
  std::string_view keywords;
  /// Whether it is for adapters that run on a CPU.
  bool is_software = false;

  /// Without it, a node that needs float64 is left to the host.
  bool has_float64 = false;
  /// Without them, the back end tiles its own work, and kernels get no schedule.
  bool has_workgroups = true;
  /// Products and reductions get a thread for each result, in place of tiles in workgroup memory.
  bool avoids_barriers = false;
  /// Whether dot products of four bytes are faster than floats, so that 8-bit products should run on them.
  bool has_byte_products = true;

  /// WebGPU does not say how wide a GPU is, so this is what its family usually has.
  double cores = 132;
  /// About what keeps all cores busy.
  double busy_threads = 65536;
  /// In a workgroup, unless the device allows fewer.
  int most_threads = 256;
  /// In one that has a core to itself, where nothing else hides its waits for memory.
  int most_lone_threads = 1024;
  /// A long kernel runs in slices. Fewer workgroups would leave much of the GPU idle, and take no less time.
  int least_slice = 64;

  struct Rewrites {
    /// The keys that one kernel can order, at up to 12 bytes of workgroup memory each; merging does the rest.
    int64_t sorted_run = 1024;
    /// Where at most half as many are wanted, it finds them among this many. A longer row is shared out.
    int64_t sorted_piece = 8192;
    int most_unrolled_terms = 4;
    /// A short product still gains from a tile's reuse, unless it has next to nothing to sum.
    int most_unrolled_products = 2;
    /// A depthwise convolution of at most so many taps is computed as the pointwise one after it loads, if that has at
    /// most so many columns.
    int most_inlined_taps = 9;
    double most_columns_after_taps = 128;
    /// A norm over this many finds its statistics from those of blocks.
    double least_terms_in_blocks = 16384;
    /// The rows of a tile of tokens that go to one expert.
    int64_t expert_rows = 32;
    /// With fewer choices for each expert, such tiles would be nearly empty.
    int64_t least_sorted_choices = 6;
    /// The tokens that linear attention takes at once: a power of two.
    int64_t recurrence_chunk = 64;
  } rewrites;

  struct Convolutions {
    /// Below these, Winograd's transforms cost more than they save, or its larger weights more than the image.
    double least_winograd_channels = 64;
    double least_winograd_pixels = 512;
    /// In multiply-adds of one tap. Less does not repay three more dispatches.
    double least_winograd_work = 1 << 25;
    /// Its intermediates are float32 and 2.25 times the image. An adapter that binds more may spare a share of that.
    int64_t most_winograd_bytes = 128 << 20;
    int64_t winograd_share_of_binding = 3;
    /// What it costs to merge taps in each run, in multiply-adds, and the share of a run's that may be spent on it.
    double merging_kernel_cost = 4e6;
    double merged_weight_cost = 40;
    double share_for_merging = 0.01;
  } convolutions;

  struct Fourier {
    /// A longer transform runs in stages.
    int64_t longest_matrix = 512;
    /// The same for a prime or dynamic length, whose stages are those of a convolution.
    int64_t longest_unfactored_matrix = 1024;
    /// Of a stage, where the length leaves a choice and where it does not.
    int64_t radix = 32;
    int64_t largest_radix = 128;
  } fourier;

  struct Layout {
    /// Whether weights lie in panels of kPanelColumns.
    bool has_panels = false;
    /// Whether narrow weights go in blocks of four columns that fill 16 bytes, which a thread fetches with one load.
    bool blocks_narrow_weights = true;
    /// Projections of one tensor that become one product. Each needs bindings for its bias and its result.
    size_t most_joined_products = 3;
    double most_joined_weights = 1 << 25;
    /// Two with so many results each stay apart if one formula reads both, which is then the second's epilogue.
    double least_results_apart = 1 << 22;
    /// A second copy of a smaller weight matters less than reading each in its best order.
    double least_shared_table = 1 << 18;
    /// An operand in another order is transposed first if the product has this many terms, reads each element this
    /// often, and the axis is this long.
    double least_transposing_terms = 2e7;
    double least_transposing_reuse = 256;
    double least_transposed_extent = 8;
    /// Smaller float16 results are kept in float32, since a statistic such as a sum of squares may not fit.
    double most_widened_halves = 16384;
    /// A Concat of more parts is written in place, since a select among them would run short of bindings.
    size_t most_selected_parts = 5;
    /// So is one of this size, even if a part needs a kernel to copy it.
    double least_copied_concat = kUnlimited;
  } layout;

  struct Fusion {
    // Costs count simple arithmetic operations.
    double dispatch_cost = 4e6;
    /// Of storing an element and loading it again.
    double round_trip_cost = 40;
    double load_cost = 4;
    /// Of a division, a root, an exponential or the like.
    double transcendental_cost = 12;
    /// How often a product uses what it has loaded.
    double tile_reuse = 64;
    double largest_stored_mask = 1 << 20;
    /// Each kernel that repeats a formula takes longer to compile, and along a recurrence the formulas pile up.
    double most_repeated_cost = 40;
    size_t most_repeating_kernels = 6;
    /// Shader compilers slow down on long formulas and on many bindings, and recursion must stay shallow.
    int most_formula_nodes = 500;
    int most_kernel_nodes = 700;
    int most_formula_bindings = 16;
    size_t most_loops = 4;
    /// A row's threads should not be left to write many times more than they read, unless the row is short.
    double most_writes_for_each_read = 4;
    double short_row = 16;
    /// Of an epilogue's result whose narrow elements would each take atomic operations.
    double most_atomic_writes = 65536;
    /// Each workgroup of a Gemv repeats its row's statistics, which must cost less than a dispatch. 0 fuses none.
    double most_statistics_terms = 8192;
    /// One workgroup runs all steps of a loop if its kernels have no more terms each: about a dispatch's time. 0 for
    /// none.
    double most_recurrence_terms = 150'000;
    /// The weights that a thread then loads at once, in fours.
    int recurrence_depth = 2;
    /// Whether it has the registers to keep the first of those from step to step, so that a cache may hold the rest.
    bool holds_weights = true;
    /// Kernels in one dispatch, and the work of each, as plan::work_of counts.
    size_t most_branches = 8;
    double most_branch_work = 4e8;
  } fusion;

  struct Elementwise {
    int threads = 128;
    /// Of the vectors in a patch of Winograd's transforms, where a thread holds 36 of them.
    int patch_width = 4;
  } elementwise;

  /// Reductions whose terms are contiguous in memory: norms and softmax.
  struct RowReductions {
    int threads = 128;
    /// What one thread sums while the others of its row have work too.
    double vectors_of_thread = 4;
    /// Few long rows are split over workgroups, which then cannot wait for one another, so no further loop joins them.
    double longest_fused = 16384;
    double least_unsplit_rows = 256;
  } rows;

  /// Reductions whose results are contiguous in memory: global pools, and windows that are large.
  struct ColumnReductions {
    double vectors_of_thread = 4;
    /// Neighbouring threads read this many neighbouring vectors, unless giving that up saves a second kernel.
    int neighbours = 8;
    double most_terms_without_neighbours = 4096;
    /// As for rows.
    double longest_fused = 1024;
    double least_unsplit_rows = 4096;
  } columns;

  /// Splitting either kind over workgroups.
  struct ReductionSplits {
    double least_turns = 32;
    double turns_of_part = 8;
    /// In multiples of `busy_threads`.
    double most_waves = 2;
    double least_parts = 4;
    /// A whole tensor's least or greatest element is found in at most so many parts, which its reader can join.
    double most_parts_of_extreme = 512;
  } splits;

  /// Reductions with a thread for each result: depthwise convolutions and pools.
  struct Windows {
    int threads = 64;
    double most_terms = 49;
    /// With fewer results than `few_results`, threads share a smaller window too.
    double most_terms_of_few = 25;
    double few_results = 1024;
    /// The taps that are unrolled; more where a thread has one output, since the GPU is not full.
    int taps = 9;
    int taps_of_one_output = 25;
    /// As ThreadMapping::is_rolled. All taps at once take many registers.
    bool is_rolled = false;
    /// The work, in multiples of `busy_threads`, from which a thread computes two neighbouring outputs, and four.
    double waves_for_two_outputs = 0.5;
    double waves_for_four_outputs = 2;
    /// Where barriers are avoided, it computes four from this many terms on.
    double terms_for_four_outputs = 16;
    /// A window of at most this many terms, and narrower than that, takes its vector along the axis it slides over.
    double most_sliding_terms = 64;
    double narrow_window = 8;
  } windows;

  struct Scans {
    double elements_of_thread = 8;
  } scans;

  /// A tile and its costs, fitted to the kernel sweep. Times are for one turn of its loop.
  struct GemmCandidate {
    Tile tile;
    /// What starting and storing cost.
    double extra_turns = 0;
    /// When a core has one workgroup, and for each when it has many.
    double latency_us = 0;
    double work_us = 0;
  };
  /// Each further tile gained under 1% on the sweep's layers, and would be more pipelines to compile.
  static const std::array<GemmCandidate, 4> kGemmCandidates;

  /// Depths count vectors of four, here and below.
  struct Gemm {
    /// A batch of products that are smaller than either runs as a reduction.
    double least_batched_columns = 4;
    double least_batched_results = 32;
    std::span<const GemmCandidate> candidates = kGemmCandidates;
    double split_us = 4;
    double us_for_each_partial = 6e-6;
    double most_split_groups_of_core = 8;

    /// Where a factor takes more arithmetic than this to load, as quantised weights do, threads always share that work.
    int most_unstaged_operations = 1;

    /// The time of a turn on halves and on bytes, which take two and four times the steps.
    double turn_of_halves = 1.55;
    double turn_of_bytes = 1.85;
    /// Products on halves check their results, which a shorter sum does not repay.
    double least_depth_of_halves = 32;
    /// Nor does a smaller product repay their longer shader.
    double least_terms_of_halves = 1e9;
    /// A thread loads eight steps of the left factor at once, from this many tensors at most.
    double most_loads_of_halves = kUnlimited;
    /// With fewer rows, quantising them does not repay its kernel.
    double least_quantised_rows = 32;

    /// For large products, in place of the candidates.
    struct Large {
      Tile tile{.rows = 8, .columns = 2, .threads_down = 8, .threads_across = 16, .depth = 4};
      double least_depth = 64;
      /// How many workgroups a core holds, which makes a wave.
      double groups_of_core = 3;
      /// Unrolling gains 7% on fewer waves than this, and nothing on many.
      double many_waves = 2;
      /// A last wave that is half empty undoes the gain.
      double least_filling = 0.85;
      int most_splits = 4;
      double depth_of_split = 128;
    } large;
  } gemm;

  /// Gemm on subgroup matrices.
  struct MatrixGemm {
    double least_depth = 16;
    double least_columns = 8;
    /// For the two larger tiles.
    double least_large_depth = 128;
    /// A core holds one workgroup of it, so it wins only where they come in nearly whole waves.
    MatrixTile widest{.subgroups = 8, .high = 4, .wide = 4, .depth = 8};
    double least_widest_filling = 0.9;
    /// Nearly twice as fast as the small one, where it can still fill the GPU with sums long enough to split. It is
    /// half as deep where workgroup memory is short.
    MatrixTile large{.subgroups = 8, .high = 4, .wide = 2, .depth = 16};
    double large_groups_of_core = 2;
    double large_depth_of_split = 192;
    double least_large_filling = 0.8;
    double most_small_columns = 16;
    MatrixTile small{.subgroups = 4, .high = 2, .wide = 2, .depth = 8};
    double small_groups_of_core = 3;
    double small_depth_of_split = 32;
    double most_small_splits = 12;
  } matrix_gemm;

  struct Gemv {
    int most_rows = 2;
    int least_threads_across = 2;
    int most_threads_across = 16;
    /// For sums of at most this many steps. Finer choices would gain nothing but pipelines.
    int few_slices = 16;
    double groups_of_core = 2;
    double turns_of_split = 4;
    double least_splits = 4;
  } gemv;

  struct Attention {
    /// Unless 0, larger heads, and those that are not float32, stay two products and a softmax.
    int most_head_size = 0;
    /// So few queries each get workgroups of their own.
    double most_decoding_rows = 4;
    double most_decoding_depth = 256;
    int most_decoding_threads_across = 32;
    /// Their keys are split from so many turns on. One turn takes as long as joining `parts_joined_in_turn` parts.
    double least_decoding_turns = 4;
    double parts_joined_in_turn = 7;
    double decoding_groups_of_core = 4;
    double most_decoding_splits = 24;
    /// For more queries. With Staging::InTurn it has 2 or 4 rows, 16 threads across and a depth of 4. Otherwise it has
    /// 4 rows, about this depth, and it lies on its side for long heads.
    Tile tile{.rows = 4, .threads_down = 16, .threads_across = 8, .depth = 4};
    int most_columns = 8;
    int most_upright_columns = 4;
    /// With fewer, float16 was slower.
    double least_keys_of_halves = 512;
    /// For that template: a busy core's rate, and how much longer a turn takes when it has one workgroup.
    double terms_of_microsecond = 130'000;
    double latency_of_turn = 1.7;
    /// For the others, keys are split to give each core this many workgroups, and in any case below
    /// `sparse_groups_of_core`.
    double groups_of_core = 2;
    double sparse_groups_of_core = 3;
    double least_splits = 3;
    double most_splits = 8;
    /// Of the kernel that joins the parts.
    int joining_threads = 64;
  } attention;
};

}  // namespace kiln
