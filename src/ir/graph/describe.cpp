#include <array>

#include "base/text.h"
#include "ir/graph/graph.h"

namespace kiln::graph {

std::string describe(const Graph& graph, int id) {
  constexpr std::array<std::string_view, 14> kKinds{"input",     "constant",    "map",     "reduce",     "contract",
                                                    "concat",    "scan",        "scatter", "sort",       "suppress",
                                                    "attention", "loop buffer", "repeat",  "loop output"};
  const Definition& tensor = graph[id];
  std::string text = cat('t', id, ": ", tensor.dtype, tensor.shape, " = ", kKinds.at(static_cast<size_t>(tensor.kind)));
  if (tensor.reducer) text += cat(' ', name_of(*tensor.reducer));
  if (!tensor.extents.empty()) text += cat(" over ", tensor.extents);
  for (const int operand : tensor.operands) text += cat(" t", operand);
  if (!tensor.body.empty()) text += cat(' ', join(tensor.body, "; "));
  return text;
}

}  // namespace kiln::graph
