#include <algorithm>
#include <map>
#include <set>

#include "compile/layout/invert_packing.h"
#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

struct Uses {
  /// By the Constant that they copy. Operators may see one weight as several, each in a shape of its own.
  std::map<int, std::vector<int>> packed;
  /// The Constants that something else reads.
  std::set<int> tables;
};

void share(Compilation& compilation, const Uses& uses) {
  graph::Graph& graph = compilation.graph;
  Expr element;
  for (const auto& [source, packed] : uses.packed) {
    if (const auto inverse = inverse_of(graph, source, packed); inverse && !inverse->is_rounded)
      element = inverse->element;
  }
  if (!element.defined()) return;
  for (const auto& [source, packed] : uses.packed) {
    const int original = graph.add(graph[source]).id();
    for (const int id : packed) {
      graph[id].body[0] = replace_loads(graph[id].body[0], [&](const Expr& read) {
        return read->id == source ? load(original, read->dtype, read->args) : read;
      });
    }
  }
  for (const int table : uses.tables)
    compilation.redefine(table, substitute(element, Exprs{flatten_index(axes_of(graph[table]), graph[table].shape)}));
}

}  // namespace

void share_tables(Compilation& compilation) {
  const graph::Graph& graph = compilation.graph;
  const UseAnalysis analysis(compilation);
  // By the first Constant of each weight, so that plans do not depend on addresses.
  std::map<int, Uses> weights;
  std::map<std::tuple<const Source*, int64_t, int64_t, DType>, int> firsts;
  const double least_size = compilation.threshold(compilation.profile().layout.least_shared_table);
  const auto is_constant = [&](int id) { return graph[id].kind == Kind::Constant; };
  for (const int id : analysis.order) {
    const bool is_copy = compilation.info(id).is_packed && std::ranges::all_of(analysis.operands[id], is_constant);
    for (const int table : analysis.operands[id]) {
      if (!is_constant(table) || compilation.size(table) < least_size) continue;
      const Blob& data = graph[table].data;
      const auto first =
          firsts.try_emplace({data.source(), data.offset(), data.size(), graph[table].dtype}, table).first;
      Uses& uses = weights[data.source() ? first->second : table];
      if (is_copy) {
        uses.packed[table].push_back(id);
      } else {
        uses.tables.insert(table);
      }
    }
  }
  for (const auto& [first, uses] : weights) {
    if (!uses.tables.empty()) share(compilation, uses);
  }
}

}  // namespace kiln::compile
