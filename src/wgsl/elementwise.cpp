#include "wgsl/forms.h"
#include "wgsl/walk.h"

namespace kiln::wgsl {

Shader elementwise(Module& module, const plan::Kernel& kernel) {
  const plan::Spread& spread = kernel.spread;
  Block block(module, spread.width);
  const Walk walk(kernel.axes, block.lane());
  const std::string count = module.uniform(walk.count());
  if (spread.serial) {
    block.open("for (var at = 0; at < ", count, "; at++)");
  } else {
    block.line("let at = group * ", spread.threads, " + thread;");
    block.line("if (u32(at) >= u32(", count, ")) { return; }");
  }
  const Expr position = var(kLaneVar + 1, walk.count());
  block.bind(position, "at");
  Point point;
  walk.place(point, position);
  point.store(block, kernel.stores, walk.along());
  if (spread.serial) block.close();
  const Expr workgroups = spread.serial ? 1 : ceil_div(walk.count(), spread.threads);
  return module.finish(Module::entry(spread.threads) + block.text() + "}\n", workgroups);
}

}  // namespace kiln::wgsl
