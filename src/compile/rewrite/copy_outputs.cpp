#include "compile/passes.h"

namespace kiln::compile {

void copy_outputs(Compilation& compilation) {
  for (int& output : compilation.graph.outputs) {
    if (compilation.graph[output].kind == Kind::Constant) output = compilation.copy_of(output);
  }
}

}  // namespace kiln::compile
