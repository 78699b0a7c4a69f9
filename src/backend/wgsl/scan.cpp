#include "backend/wgsl/generators.h"
#include "backend/wgsl/hook.h"
#include "backend/wgsl/operations.h"
#include "backend/wgsl/template_text.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kScan =
#include "wgsl/scan.inc"
    ;
constexpr std::string_view kSuppress =
#include "wgsl/suppress.inc"
    ;

Walk along_row(const plan::Kernel& kernel) { return Walk(std::span(kernel.loops[0].reduce_axes).first(1)); }

Hook element_hook(Module& module, const plan::Kernel& kernel, std::string_view name) {
  Hook hook(module, name, 1);
  hook.parameter("row", Walk(kernel.axes));
  hook.parameter("at", along_row(kernel));
  return hook;
}

std::string load_hook(Module& module, const plan::Kernel& kernel, std::string_view name, const Expr& term) {
  Hook hook = element_hook(module, kernel, name);
  return hook.returning(hook.point(term), 1);
}

std::string store_hook(Module& module, const plan::Kernel& kernel) {
  Hook hook = element_hook(module, kernel, "store");
  hook.result_parameter("result", kernel.loops[0].result, 1);
  return hook.storing(kernel.loops[0].stores);
}

Fields row_fields(Module& module, const plan::Kernel& kernel) {
  return {{"entry", Module::entry(kernel.mapping.threads)},
          {"threads", cat(kernel.mapping.threads)},
          {"rows", module.uniform(Walk(kernel.axes).count())},
          {"length", module.uniform(along_row(kernel).count())}};
}

}  // namespace

CompiledKernel scan(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& loop = kernel.loops[0];
  const Reducer reducer = loop.reducer.value_or(Reducer::Sum);
  const Type type = loop.result.type();
  std::string code = load_hook(module, kernel, "load", loop.terms[0]);
  code += store_hook(module, kernel);
  code += cat("fn combine(a: ", type_name(type), ", b: ", type_name(type), ") -> ", type_name(type), " {\n  return ",
              combination(module.library(), reducer, type, "a", "b"), ";\n}\n\n");
  Fields fields = row_fields(module, kernel);
  fields.insert(fields.end(), {{"type", type_name(type)},
                               {"lanes", cat(kernel.mapping.lanes)},
                               {"identity", module.known(identity_of(reducer, type))}});
  const Expr workgroups = ceil_div(Walk(kernel.axes).count(), kernel.mapping.threads / kernel.mapping.lanes);
  return module.finish(code + expand_template(kScan, fields), workgroups);
}

CompiledKernel suppress(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& loop = kernel.loops[0];
  std::string code = load_hook(module, kernel, "is_candidate", loop.terms[0]);
  code += load_hook(module, kernel, "is_alive", cast(Type::Bool, loop.stores[0].target));
  code += store_hook(module, kernel);
  Hook conflicts = element_hook(module, kernel, "conflicts");
  conflicts.parameter("earlier", Walk(std::span(loop.reduce_axes).last(1)));
  code += conflicts.returning(conflicts.point(loop.terms[1]), 1);
  code += Hook(module, "limit", 1).returning(loop.terms[2], 1);
  return module.finish(code + expand_template(kSuppress, row_fields(module, kernel)), Walk(kernel.axes).count());
}

}  // namespace kiln::wgsl
