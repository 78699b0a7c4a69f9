#include "compile/passes.h"

namespace kiln::compile {

void copy_outputs(Compilation& compilation) {
  for (int& output : compilation.graph.outputs) {
    const Kind kind = compilation.graph[output].kind;
    if (kind == Kind::Constant || kind == Kind::LoopOutput) output = compilation.copy_of(output);
  }
}

}  // namespace kiln::compile
