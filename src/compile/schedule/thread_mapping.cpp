#include "compile/schedule/thread_mapping.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::extents_of;
using plan::Kernel;

int power_of_two(double wanted, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp<double>(std::ceil(wanted), 1, most))));
}

bool is_wide(const Expr& value) { return value.type() == Type::I64 || value.type() == Type::U64; }

int width_along(const Exprs& vars) {
  if (vars.empty()) return 1;
  return vars.back().arg(0).is(2) ? 2 : 4;
}

// Dense results whose rows are no whole vectors are written as one long row.
void merge_axes(const plan::Plan& plan, Kernel& kernel) {
  const Exprs extents = extents_of(kernel.axes);
  if (extents.empty() || !kernel.loops.empty() || (extents.back() % 4).is(0)) return;
  const Expr position = flatten_index(kernel.axes, extents);
  const Expr count = product(extents);
  for (const plan::Store& store : kernel.stores) {
    const plan::Buffer& buffer = plan.buffers[store.target->id];
    const bool is_whole = buffer.role == plan::Role::Output && buffer.bytes == plan::bytes_for(buffer.dtype, count);
    if (!is_whole || store.target.arg(0) != position || !store.is_sole_writer) return;
  }
  const Expr merged = spare_vars(kernel)(count);
  const Exprs digits = unflatten_index(merged, extents);
  Exprs values(kMaxVars);
  for (size_t axis = 0; axis < digits.size(); ++axis) values[kernel.axes[axis]->id] = digits[axis];
  transform(kernel, [&](const Expr& value) { return substitute(value, values); });
  kernel.axes = {merged};
  for (plan::Store& store : kernel.stores) store.padded_var = merged->id;
}

// Elements that share a word take more registers: they are written together, or shifted apart once loaded. A thread
// then takes fewer points.
void narrow_patch(int wanted, Kernel& kernel) {
  plan::ThreadMapping& mapping = kernel.mapping;
  int written = wanted;
  int loaded = wanted;
  for (const plan::Store& store : kernel.stores) {
    written = std::max(written, 32 / bits_of(store.target->dtype));
    for (const Expr& read : loads_in(store.value)) loaded = std::max(loaded, 32 / bits_of(read->dtype));
  }
  mapping.width = std::min(mapping.width, written);
  if (std::max(written, loaded) > wanted && mapping.patch.back() % 2 == 0) mapping.patch.back() /= 2;
}

// How many threads share one result. Rows and terms count vectors.
int lanes_for(const Target& target, const Kernel& kernel, double rows, double terms) {
  const DeviceProfile& profile = *target.profile;
  const double filling = profile.busy_threads / rows;
  if (kernel.along_reduction) {
    const double share = profile.rows.vectors_of_thread;
    return terms <= share ? 1 : power_of_two(std::max(std::min(filling, terms), terms / share), most_threads(target));
  }
  const DeviceProfile::Windows& windows = profile.windows;
  if (terms <= (rows < windows.few_results ? windows.most_terms_of_few : windows.most_terms)) return 1;
  const DeviceProfile::ColumnReductions& columns = profile.columns;
  const int neighbours = terms <= columns.most_terms_without_neighbours ? 1 : power_of_two(rows, columns.neighbours);
  return power_of_two(std::min(filling, terms / columns.vectors_of_thread), most_threads(target) / neighbours);
}

void map_window(const DeviceProfile& profile, double rows, double neighbours, plan::ThreadMapping& mapping) {
  const DeviceProfile::Windows& windows = profile.windows;
  const double waves = rows / profile.busy_threads;
  if (waves < windows.waves_for_two_outputs) mapping.taps = windows.taps_of_one_output;
  // A row of outputs should fill two threads.
  if (waves >= windows.waves_for_two_outputs && neighbours >= 4) mapping.outputs = 2;
  if (waves >= windows.waves_for_four_outputs && neighbours >= 8) mapping.outputs = 4;
}

}  // namespace

double vectors_in(const Compilation& compilation, std::span<const Expr> vars, int width) {
  Exprs extents = extents_of(vars);
  if (!extents.empty()) extents.back() = ceil_div(extents.back(), width);
  return compilation.count(extents);
}

void map_elementwise(const DeviceProfile& profile, const plan::Plan& plan, Kernel& kernel) {
  const plan::Store& first = kernel.stores[0];
  kernel.mapping.serial = first.reducer && is_wide(first.value);
  kernel.mapping.threads = kernel.mapping.serial ? 1 : profile.elementwise.threads;
  if (is_wide(first.value) || first.reducer || first.target.arg(0)->has_load) return;
  if (kernel.mapping.patch.empty()) merge_axes(plan, kernel);
  kernel.mapping.width = width_along(kernel.axes);
  if (!kernel.mapping.patch.empty()) narrow_patch(profile.elementwise.patch_width, kernel);
}

int map_rows(const Compilation& compilation, Kernel& kernel) {
  const DeviceProfile& profile = compilation.profile();
  plan::ThreadMapping& mapping = kernel.mapping;
  const Exprs& reduce_axes = kernel.loops[0].reduce_axes;
  mapping.threads = profile.windows.threads;
  mapping.taps = profile.windows.taps;
  mapping.is_rolled = profile.windows.is_rolled;
  mapping.width = width_along(kernel.along_reduction ? reduce_axes : kernel.axes);
  for (const plan::Loop& loop : kernel.loops) {
    if (loop.result.defined() && is_wide(loop.result)) mapping.width = 1;
  }
  const double rows = std::max(vectors_in(compilation, kernel.axes, kernel.along_reduction ? 1 : mapping.width), 1.0);
  const double terms = vectors_in(compilation, reduce_axes, kernel.along_reduction ? mapping.width : 1);
  const bool has_neighbours = !kernel.along_reduction && kernel.loops.size() == 1 && kernel.axes.size() >= 2;
  if (profile.avoids_barriers) {
    if (has_neighbours && terms >= profile.windows.terms_for_four_outputs) mapping.outputs = 4;
    return 1;
  }
  mapping.lanes = lanes_for(compilation.target, kernel, rows, terms);
  if (mapping.lanes == 1) {
    if (has_neighbours && reduce_axes.size() >= 2)
      map_window(profile, rows, compilation.count({kernel.axes[kernel.axes.size() - 2].arg(0)}), mapping);
    return 1;
  }
  mapping.uses_subgroups = compilation.target.features.subgroups;
  mapping.threads =
      std::max(mapping.lanes, kernel.along_reduction ? profile.rows.threads : most_threads(compilation.target));

  const DeviceProfile::ReductionSplits& splits = profile.splits;
  const double turns = terms / mapping.lanes;
  if (kernel.loops.size() > 1 || turns < splits.least_turns) return 1;
  const double parts =
      std::min(turns / splits.turns_of_part, splits.most_waves * profile.busy_threads / (rows * mapping.lanes));
  return parts >= splits.least_parts ? static_cast<int>(parts) : 1;
}

void map_scan(const Compilation& compilation, Kernel& kernel) {
  const DeviceProfile& profile = compilation.profile();
  const double length = compilation.count(extents_of(kernel.loops[0].reduce_axes));
  kernel.mapping.threads = most_threads(compilation.target);
  kernel.mapping.lanes = power_of_two(length / profile.scans.elements_of_thread, kernel.mapping.threads);
}

void map_sort(const Compilation& compilation, Kernel& kernel) {
  // The template settles candidates 32 at a time, and has a thread for each pair of slots.
  constexpr double kLeastSlots = 64;
  const Expr length = extents_of(kernel.loops[0].reduce_axes)[1];
  const auto most_slots = static_cast<int>(compilation.profile().rewrites.sorted_run);
  kernel.mapping.slots = power_of_two(std::max(static_cast<double>(length->range.max), kLeastSlots), most_slots);
  // A lone row shares the GPU with nothing, so it takes the same shader at any length.
  const double keys = product(extents_of(kernel.axes)).is(1) ? kernel.mapping.slots : compilation.count({length});
  // A Suppress also tests each candidate against those that it has kept.
  const double wanted = std::max(keys, kLeastSlots) / (kernel.kind == plan::KernelKind::Suppress ? 1 : 2);
  kernel.mapping.threads =
      power_of_two(wanted, most_threads(compilation.target, compilation.count(extents_of(kernel.axes))));
}

}  // namespace kiln::compile
