#include <array>

#include "base/text.h"
#include "ir/graph/graph.h"

namespace kiln::graph {

std::string describe(const Graph& graph) {
  constexpr std::array<std::string_view, 11> kKinds{"input", "constant", "map",  "reduce",   "contract", "concat",
                                                    "scan",  "scatter",  "sort", "suppress", "attention"};
  constexpr std::array<std::string_view, 4> kReducers{"sum", "product", "min", "max"};
  std::string text;
  for (int id = 0; id < graph.size(); ++id) {
    const Definition& tensor = graph[id];
    text += cat('t', id, ": ", tensor.dtype, tensor.shape, " = ", kKinds.at(static_cast<size_t>(tensor.kind)));
    if (tensor.reducer) text += cat(' ', kReducers.at(static_cast<size_t>(*tensor.reducer)));
    if (!tensor.extents.empty()) text += cat(" over ", tensor.extents);
    for (const int operand : tensor.operands) text += cat(" t", operand);
    if (!tensor.body.empty()) text += cat(' ', join(tensor.body, "; "));
    text += '\n';
  }
  return text + cat("outputs ", graph.outputs, '\n');
}

}  // namespace kiln::graph
