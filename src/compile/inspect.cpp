#include "compile/inspect.h"

#include "base/error.h"
#include "ir/graph/verify.h"
#include "ir/plan/verify.h"

namespace kiln::compile {
namespace {

std::string describe_tensor(Compilation& compilation, int id) {
  const TensorInfo& info = compilation.info(id);
  std::string text = graph::describe(compilation.graph, id);
  if (info.inner >= 0) text += cat(", contiguous along i", info.inner);
  if (info.alias.tensor >= 0) text += cat(", within t", info.alias.tensor, " from ", info.alias.offset);
  if (info.cache) text += ", grows in place";
  return cat(text, ": ", one_line(compilation.name(compilation.graph[id].origin)), '\n');
}

}  // namespace

std::string describe(Compilation& compilation) {
  std::string text = cat("profile ", compilation.profile().name, '\n');
  if (compilation.level != Level::Buffers) {
    for (const int id : UseAnalysis(compilation).order) text += describe_tensor(compilation, id);
    text += cat("outputs t", join(compilation.graph.outputs, ", t"), '\n');
  }
  return text + plan::describe(compilation.plan);
}

void verify(const Compilation& compilation, std::string_view pass) {
  try {
    graph::verify(compilation.graph);
    if (compilation.level == Level::Kernels) plan::verify_kernels(compilation.plan, compilation.graph);
    if (compilation.level == Level::Buffers) plan::verify(compilation.plan, compilation.target.max_bindings);
  } catch (const Error& error) {
    bug("after ", pass, ", ", error.what());
  }
}

}  // namespace kiln::compile
