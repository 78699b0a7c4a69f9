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

Walk along_row(const plan::Kernel& kernel) { return Walk(std::span(kernel.stages[0].steps).first(1)); }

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
  hook.result_parameter("result", kernel.stages[0].result, 1);
  return hook.storing(kernel.stages[0].stores);
}

Fields row_fields(Module& module, const plan::Kernel& kernel) {
  return {{"entry", Module::entry(kernel.spread.threads)},
          {"threads", cat(kernel.spread.threads)},
          {"rows", module.uniform(Walk(kernel.axes).count())},
          {"length", module.uniform(along_row(kernel).count())}};
}

}  // namespace

Shader scan(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& stage = kernel.stages[0];
  const Reducer reducer = stage.reducer.value_or(Reducer::Sum);
  const Type type = stage.result.type();
  std::string code = load_hook(module, kernel, "load", stage.terms[0]);
  code += store_hook(module, kernel);
  code += cat("fn combine(a: ", type_name(type), ", b: ", type_name(type), ") -> ", type_name(type), " {\n  return ",
              combination(module.library(), reducer, type, "a", "b"), ";\n}\n\n");
  Fields fields = row_fields(module, kernel);
  fields.insert(fields.end(), {{"type", type_name(type)},
                               {"lanes", cat(kernel.spread.lanes)},
                               {"identity", module.known(identity_of(reducer, type))}});
  const Expr workgroups = ceil_div(Walk(kernel.axes).count(), kernel.spread.threads / kernel.spread.lanes);
  return module.finish(code + expand_template(kScan, fields), workgroups);
}

Shader suppress(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& stage = kernel.stages[0];
  std::string code = load_hook(module, kernel, "is_candidate", stage.terms[0]);
  code += load_hook(module, kernel, "is_alive", cast(Type::Bool, stage.stores[0].target));
  code += store_hook(module, kernel);
  Hook conflicts = element_hook(module, kernel, "conflicts");
  conflicts.parameter("earlier", Walk(std::span(stage.steps).last(1)));
  code += conflicts.returning(conflicts.point(stage.terms[1]), 1);
  code += Hook(module, "limit", 1).returning(stage.terms[2], 1);
  return module.finish(code + expand_template(kSuppress, row_fields(module, kernel)), Walk(kernel.axes).count());
}

}  // namespace kiln::wgsl
