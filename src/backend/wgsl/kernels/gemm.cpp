#include <algorithm>

#include "backend/wgsl/kernels/gemm_factors.h"
#include "backend/wgsl/kernels/generators.h"
#include "device/workgroup_memory.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kGemm =
#include "wgsl/gemm.inc"
    ;
/// By Arithmetic.
constexpr std::string_view kArithmetic[] = {
#include "wgsl/gemm_plain.inc"
    ,
#include "wgsl/gemm_halves.inc"
    ,
#include "wgsl/gemm_bytes.inc"
    ,
#include "wgsl/gemm_scaled_bytes.inc"
};
constexpr std::string_view kAhead =
#include "wgsl/gemm_ahead.inc"
    ;
constexpr std::string_view kInTurn =
#include "wgsl/gemm_in_turn.inc"
    ;
constexpr std::string_view kUnstaged =
#include "wgsl/gemm_unstaged.inc"
    ;
constexpr std::string_view kMatrixGemm =
#include "wgsl/matrix_gemm.inc"
    ;
constexpr std::string_view kGemv =
#include "wgsl/gemv.inc"
    ;

std::string store_hook(Module& module, const plan::Kernel& kernel, const ProductWalks& walks) {
  Hook store = walks.hook(module, "store", true, true);
  store.result_parameter("result", kernel.loops[0].result, 4);
  store.guard_parameter("is_real");
  return store.storing(kernel.stores, walks.columns.along());
}

// Each copy of an epilogue is compiled anew, so a long shader stores two rows at a time and moves the others up.
void add_epilogue_fields(const Tile& tile, Fields& fields) {
  const int stored_rows =
      (tile.columns > 1 || tile.arithmetic != Arithmetic::Plain) && tile.rows % 2 == 0 ? 2 : tile.rows;
  std::string moves;
  for (int j = 0; j < tile.columns; ++j) moves += moves_forward("sum", tile.rows, stored_rows, cat('_', j));
  fields.insert(
      fields.end(),
      {{"stored_rows", cat(stored_rows)}, {"later_rows", cat(tile.rows - stored_rows)}, {"next_rows", moves}});
}

// Of each staged vector. Where registers are few, narrow arithmetic has none to spare for all four.
int words_at_once(const Tile& tile) {
  if (tile.staging != Staging::InTurn || tile.arithmetic == Arithmetic::Plain) return 4;
  return tile.arithmetic == Arithmetic::Halves ? 1 : 2;
}

void add_loop_fields(const Tile& tile, Fields& fields) {
  const std::string_view loop = tile.staging == Staging::Ahead    ? kAhead
                                : tile.staging == Staging::InTurn ? kInTurn
                                                                  : kUnstaged;
  add_sections(kArithmetic[static_cast<int>(tile.arithmetic)],
               {"definitions", "start", "stage", "multiply", "after_turn", "finish"}, fields);
  fields.emplace_back("loop", expand_template(loop, fields));
}

void add_matrix_fields(const Tile& tile, Fields& fields) {
  const auto [side, subgroup_size] = tile.matrices;
  const int height = tile.rows * tile.threads_down;

  fields.insert(fields.end(), {{"high", cat(height / 2 / side)},
                               {"wide", cat(4 * tile.threads_across / side / (tile.threads() / subgroup_size / 2))},
                               {"store_turns", cat(2 * side / tile.threads_down)}});
}

}  // namespace

CompiledKernel gemm(Module& module, const plan::Kernel& kernel) {
  const ProductWalks walks(kernel);
  const Tile& tile = kernel.tile;
  const int left_size = tile.rows * tile.threads_down * tile.depth * tile.slices;
  const int right_size = 4 * tile.columns * tile.threads_across * tile.depth * tile.slices;

  Fields fields = walks.fields(module, kernel);
  fields.insert(fields.end(), {{"left_flip", "0"}, {"right_flip", "0"}});
  std::string code = factor_hooks(module, kernel, walks, fields);
  code += store_hook(module, kernel, walks);
  const int steps = steps_of_word(tile.arithmetic);
  fields.insert(fields.end(), {{"staged", steps > 1 ? "vec4u" : type_name(kernel.loops[0].result.type(), 4)},
                               {"is_ahead", tile.staging == Staging::Ahead ? "1" : "0"},
                               {"is_packed", cat(steps - 1)},
                               {"words", cat(words_at_once(tile))},
                               {"is_sliced", cat(tile.slices - 1)},
                               {"is_unrolled", tile.is_unrolled ? "1" : "0"},
                               {"left_turns", cat(tile.turns_for(left_size))},
                               {"right_turns", cat(tile.turns_for(right_size))},
                               {"shared_size", cat(gemm_shared_vectors(tile))},
                               {"k", module.uniform(stretches_of(kernel.loops[0], steps).count())}});
  if (tile.matrices.side > 0) {
    add_matrix_fields(tile, fields);
  } else {
    add_loop_fields(tile, fields);
    add_epilogue_fields(tile, fields);
  }
  return module.finish(code + expand_template(tile.matrices.side > 0 ? kMatrixGemm : kGemm, fields),
                       walks.workgroups(tile));
}

CompiledKernel gemv(Module& module, const plan::Kernel& kernel) {
  const ProductWalks walks(kernel);
  const Walk stretches = stretches_of(kernel.loops[0], kernel.tile.depth);
  const std::span<const plan::Loop> statistics = std::span(kernel.loops).subspan(1);
  const Lanes slices = slices_of(kernel);
  std::string code = statistics.empty() ? "" : find_statistics(module, statistics, slices);
  code += lane_combination(module, "sum_of_slices", slices, Reducer::Sum, kernel.loops[0].result.type(), 4);
  code += multiply_stretch(walks.hook(module, "multiply", true, true), kernel.loops[0], kernel.tile.depth);
  code += store_hook(module, kernel, walks);
  Fields fields = walks.fields(module, kernel);
  const bool is_early =
      std::ranges::any_of(kernel.loops[0].terms, [](const Expr& term) { return contains(term, Op::LoopResult); });
  fields.insert(fields.end(), {{"sums_with_statistics", is_early ? "1" : "0"},
                               {"stores_with_statistics", is_early ? "0" : cat(statistics.size())},
                               {"k", module.uniform(stretches.count())}});
  return module.finish(code + expand_template(kGemv, fields), walks.workgroups(kernel.tile));
}

}  // namespace kiln::wgsl
