#include "backend/wgsl/kernels/generators.h"
#include "backend/wgsl/walk.h"

namespace kiln::wgsl {

namespace {

// A thread's patch of points. Its vector already covers the last axis.
Exprs patch_of(const plan::Kernel& kernel) {
  const std::vector<int>& by_id = kernel.mapping.patch;
  Exprs patch(kernel.axes.size(), 1);
  for (size_t axis = 0; axis + 1 < patch.size(); ++axis) {
    if (const int id = kernel.axes[axis]->id; id < by_id.size()) patch[axis] = by_id[id];
  }
  return patch;
}

}  // namespace

Branch elementwise_branch(Module& module, const plan::Kernel& kernel) {
  const plan::ThreadMapping& mapping = kernel.mapping;
  Block block(module, mapping.width);
  const Exprs patch = patch_of(kernel);
  Exprs patches = kernel.axes;
  for (size_t axis = 0; axis < patch.size(); ++axis) {
    if (!patch[axis].is(1)) patches[axis] = var(patches[axis]->id, ceil_div(patches[axis].arg(0), patch[axis]));
  }
  Exprs walked = patches;
  std::erase_if(walked, [](const Expr& axis) { return axis.is_constant(); });
  const Walk walk(walked, block.lane());
  const std::string count = module.uniform(walk.count());
  if (mapping.serial) {
    block.open("for (var at = 0; at < ", count, "; at++)");
  } else {
    block.line("let at = group * ", mapping.threads, " + thread;");
    block.line("if (u32(at) >= u32(", count, ")) { return; }");
  }
  const Expr position = block.vars()(walk.count());
  block.bind(position, "at");
  Point corner;
  walk.place(corner, position);
  for (int64_t place = 0; place < product(patch)->value.integer; ++place) {
    const Exprs offsets = unflatten_index(place, patch);
    Point point = corner;
    Expr is_inside = true;
    for (size_t axis = 0; axis < patch.size(); ++axis) {
      if (patch[axis].is(1)) continue;
      const Expr value = corner(patches[axis]) * patch[axis] + offsets[axis];
      point.set(kernel.axes[axis], value);
      is_inside = is_inside && value < kernel.axes[axis].arg(0);
    }
    block.guard_writes(is_inside.is(1) ? "" : block(is_inside));
    point.store(block, kernel.stores, walk.along());
  }
  if (mapping.serial) block.close();
  return {block.text(), mapping.serial ? 1 : ceil_div(walk.count(), mapping.threads)};
}

CompiledKernel elementwise(Module& module, const plan::Kernel& kernel) {
  const Lanes all{.threads = kernel.mapping.threads, .uses_subgroups = kernel.mapping.uses_subgroups};
  std::string code = module.entry(all.threads, all.uses_subgroups);
  if (!kernel.loops.empty())
    code = cat(find_statistics(module, kernel.loops, all), code, "  find_statistics(thread_id, subgroup_size);\n");
  const auto [statements, workgroups] = elementwise_branch(module, kernel);
  return module.finish(code + statements + "}\n", workgroups);
}

}  // namespace kiln::wgsl
