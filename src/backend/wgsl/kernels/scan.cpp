#include <array>

#include "backend/wgsl/hook.h"
#include "backend/wgsl/kernels/generators.h"
#include "backend/wgsl/operations.h"
#include "backend/wgsl/template_text.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kScan =
#include "wgsl/scan.inc"
    ;
constexpr std::string_view kSort =
#include "wgsl/sort.inc"
    ;

Walk along(const plan::Kernel& kernel, int axis) { return Walk({&kernel.loops[0].reduce_axes[axis], 1}); }

Hook element_hook(Module& module, const plan::Kernel& kernel, std::string_view name, int axis) {
  Hook hook(module, name, 1);
  hook.parameter("row", Walk(kernel.axes));
  hook.parameter("at", along(kernel, axis));
  return hook;
}

std::string load_hook(Module& module, const plan::Kernel& kernel, std::string_view name, const Expr& term, int axis) {
  Hook hook = element_hook(module, kernel, name, axis);
  return hook.returning(hook.point(term), 1);
}

std::string store_hook(Module& module, const plan::Kernel& kernel) {
  Hook hook = element_hook(module, kernel, "store", 0);
  hook.result_parameter("result", kernel.loops[0].result, 1);
  return hook.storing(kernel.loops[0].stores);
}

// Most pairs fail an early part of a conjunction, and are spared the rest.
void leave_unless(Block& block, const Expr& condition) {
  if (condition.op() != Op::And) return block.line("if (!", block(condition), ") { return false; }");
  for (const Expr& part : condition->args) leave_unless(block, part);
}

Fields row_fields(Module& module, const plan::Kernel& kernel, int axis, Type type) {
  return {{"entry", Module::entry(kernel.mapping.threads)},
          {"threads", cat(kernel.mapping.threads)},
          {"rows", module.uniform(Walk(kernel.axes).count())},
          {"length", module.uniform(along(kernel, axis).count())},
          {"type", type_name(type)}};
}

}  // namespace

CompiledKernel scan(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& loop = kernel.loops[0];
  const Reducer reducer = loop.reducer.value_or(Reducer::Sum);
  const Type type = loop.result.type();
  std::string code = load_hook(module, kernel, "load", loop.terms[0], 0);
  code += store_hook(module, kernel);
  code += cat("fn combine(a: ", type_name(type), ", b: ", type_name(type), ") -> ", type_name(type), " {\n  return ",
              combination(module.library(), reducer, type, "a", "b"), ";\n}\n\n");
  Fields fields = row_fields(module, kernel, 0, type);
  fields.insert(fields.end(),
                {{"lanes", cat(kernel.mapping.lanes)}, {"identity", module.known(identity_of(reducer, type))}});
  const Expr workgroups = ceil_div(Walk(kernel.axes).count(), kernel.mapping.threads / kernel.mapping.lanes);
  return module.finish(code + expand_template(kScan, fields), workgroups);
}

CompiledKernel sort(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& loop = kernel.loops[0];
  const bool suppresses = kernel.kind == plan::KernelKind::Suppress;
  const Type type = loop.terms[0].type();
  std::string code = load_hook(module, kernel, "load", loop.terms[0], 1);
  code += store_hook(module, kernel);
  code += cat("fn less(a: ", type_name(type), ", b: ", type_name(type), ") -> bool {\n  return ",
              operation(module.library(), Op::Less, type, std::array<std::string, 2>{"a", "b"}, 1), ";\n}\n\n");
  if (suppresses) {
    code += load_hook(module, kernel, "is_candidate", loop.terms[1], 1);
    // There is a store for each page.
    Expr flag = false;
    for (const plan::Store& store : loop.stores) flag = select(store.condition, cast(Type::Bool, store.target), flag);
    code += load_hook(module, kernel, "is_flagged", flag, 0);
    Hook conflicts = element_hook(module, kernel, "conflicts", 1);
    conflicts.parameter("earlier", along(kernel, 2));
    leave_unless(conflicts.block, conflicts.point(loop.terms[2]));
    code += conflicts.returning(true, 1);
  }
  Fields fields = row_fields(module, kernel, 1, type);
  fields.insert(fields.end(), {{"slots", cat(kernel.mapping.slots)},
                               {"limit", module.uniform(sorted_count(kernel))},
                               {"suppresses", suppresses ? "1" : "0"}});
  return module.finish(code + expand_template(kSort, fields), Walk(kernel.axes).count());
}

}  // namespace kiln::wgsl
