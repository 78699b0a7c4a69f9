#include <array>

#include "base/text.h"
#include "ir/plan/plan.h"

namespace kiln::plan {
namespace {

std::string describe_schedule(const Kernel& kernel) {
  const Tile& tile = kernel.tile;
  const ThreadMapping& mapping = kernel.mapping;
  if (tile.threads() == 1 && mapping.threads == 1) return "";
  if (kernel.column_axes == 0) {
    return cat(" (width ", mapping.width, ", lanes ", mapping.lanes, ", outputs ", mapping.outputs, ')');
  }
  return cat(" (tile ", tile.rows * tile.threads_down, "x", 4 * tile.columns * tile.threads_across, ", thread ",
             tile.rows, "x", 4 * tile.columns, ", slices ", tile.slices, ", depth ",
             4 * steps_of_word(tile.arithmetic) * tile.depth, tile.matrices.side > 0 ? ", subgroup matrices)" : ")");
}

std::string describe_kernel(const Kernel& kernel) {
  std::string text = cat(kind_of(kernel), ' ', kernel.axes, " < ", extents_of(kernel.axes), describe_schedule(kernel),
                         ": ", one_line(join(kernel.nodes, ", ")), '\n');
  for (const Loop& loop : kernel.loops) {
    if (!loop.axes.empty()) text += cat("  at ", loop.axes, " < ", extents_of(loop.axes));
    if (loop.reducer) text += cat("  ", loop.result, " = ", name_of(*loop.reducer));
    text += cat(loop.reducer ? " over " : "  over ", loop.reduce_axes, " < ", extents_of(loop.reduce_axes),
                loop.terms.empty() ? ":" : ": ", join(loop.terms, " ; "), '\n');
  }
  for (const Store* store : stores_of(kernel)) {
    text += cat("  ", store->target, " = ", store->value, store->condition.is(1) ? "" : cat(" if ", store->condition),
                '\n');
  }
  return text;
}

}  // namespace

std::string describe(const Plan& plan) {
  constexpr std::array<std::string_view, 6> kRoles{"input", "output", "weight", "prepared", "scratch", "cache"};
  std::string text;
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    text += cat('t', id, ": ", kRoles.at(static_cast<size_t>(buffer.role)), ' ', buffer.dtype, ", ", buffer.bytes,
                " bytes", buffer.whole < 0 ? "" : cat(" of t", buffer.whole, " from ", buffer.offset),
                buffer.slot < 0 ? "" : cat(" in slot ", buffer.slot), ": ", one_line(buffer.name), '\n');
  }
  for (const Kernel& kernel : plan.load_kernels) text += cat("at load, ", describe_kernel(kernel));
  for (const Kernel& kernel : plan.kernels) {
    if (kernel.joins_previous) text += "beside it, ";
    if (kernel.repeat) text += cat("for ", kernel.repeat.step(), " < ", kernel.repeat.steps, ", ");
    text += describe_kernel(kernel);
  }
  return text;
}

}  // namespace kiln::plan
