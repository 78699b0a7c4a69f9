#include <algorithm>

#include "base/error.h"
#include "compile/fuse/materialise.h"
#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

constexpr size_t kMostNamedOrigins = 64;

struct Bulk {
  int nodes = 0;
  int tensors = 0;
};

Bulk bulk_of(std::span<const Expr> roots) {
  Bulk bulk;
  std::vector<int> tensors;
  visit(roots, [&](const Expr& part) {
    ++bulk.nodes;
    if (part.op() != Op::Load || std::find(tensors.begin(), tensors.end(), part->id) != tensors.end()) return;
    tensors.push_back(part->id);
    ++bulk.tensors;
  });
  return bulk;
}

bool has_half_factors(Compilation& compilation, const Definition& tensor) {
  if (tensor.kind != Kind::Contract && tensor.kind != Kind::Attention) return false;
  const auto is_half = [&](const Expr& factor) {
    Exprs reads = loads_in(factor);
    std::erase_if(reads, [](const Expr& read) { return !is_float(read->dtype); });
    // Winograd's transforms would magnify the rounding.
    const auto may_round = [&](const Expr& read) {
      return read->dtype == DType::Float16 ||
             (compilation.target.rounds_factors && compilation.info(read->id).patch.empty());
    };
    return !reads.empty() && std::ranges::all_of(reads, may_round);
  };
  return std::all_of(tensor.body.begin(), tensor.body.begin() + (tensor.kind == Kind::Contract ? 2 : 3), is_half);
}

class Inliner {
 public:
  explicit Inliner(Compilation& compilation)
      : compilation_(compilation), graph_(compilation.graph), analysis_(compilation), bulks_(graph_.size()) {}

  Task<> run() {
    co_await Yield();
    stored_ = choose_stored(compilation_, analysis_);
    co_await for_each(analysis_.order, [&](int id) {
      if (graph_[id].body.empty()) return;
      // Inlining hides the types of the operands.
      compilation_.info(id).has_half_factors = has_half_factors(compilation_, graph_[id]);
      Exprs body = inlined_body(id);
      bulks_[id] = bulk_of(body);
      while ((bulks_[id].nodes > most_nodes() || bulks_[id].tensors > most_tensors()) && store_bulkiest_operand(id)) {
        body = inlined_body(id);
        bulks_[id] = bulk_of(body);
      }
      graph_[id].body = std::move(body);
      while (bulks_[id].tensors > most_tensors()) spill(id);
      name_inlined(id);
    });
  }

 private:
  int most_nodes() const { return compilation_.profile().fusion.most_formula_nodes; }
  int most_tensors() const { return most_tensors_in_formula(compilation_.target); }

  Exprs inlined_body(int id) const {
    Exprs body = graph_[id].body;
    for (Expr& part : body) {
      part = replace_loads(part, [&](const Expr& read) {
        if (stored_[read->id]) return read;
        const Expr& formula = graph_[read->id].body[0];
        return is_pointwise(graph_, graph_[id], read) ? formula : substitute(formula, read->args);
      });
    }
    return body;
  }

  bool store_bulkiest_operand(int id) {
    const bool is_too_long = bulks_[id].nodes > most_nodes();
    const auto bulk = [&](int operand) { return is_too_long ? bulks_[operand].nodes : bulks_[operand].tensors; };
    int bulkiest = -1;
    for (const int operand : analysis_.operands[id]) {
      const bool would_help = bulk(operand) > (is_too_long ? 16 : 1);
      if (!stored_[operand] && would_help && (bulkiest < 0 || bulk(operand) > bulk(bulkiest))) bulkiest = operand;
    }
    if (bulkiest < 0) return false;
    stored_[bulkiest] = true;
    compilation_.refuse(bulkiest, is_too_long ? "stored, not inlined: the formula would grow too long"
                                              : "stored, not inlined: the kernel would run out of bindings");
    return true;
  }

  // One operator can read more tensors than a kernel can bind: the part of it that reads most becomes a tensor.
  void spill(int id) {
    Definition& tensor = graph_[id];
    Expr best;
    int most = 1;
    visit(tensor.body, [&](const Expr& part) {
      const int tensors = most < most_tensors() && part->has_load ? bulk_of({&part, 1}).tensors : 0;
      if (tensors <= most || tensors > most_tensors() || contains(part, Op::AttentionScore)) return;
      best = part;
      most = tensors;
    });
    if (!best.defined()) bug("a formula cannot be split to fit ", compilation_.target.max_bindings, " bindings");
    const Expr read = compilation_.extract(best, vars_used(tensor, best), dtype_for(best.type()), tensor.origin);
    stored_.resize(graph_.size(), true);
    for (Expr& part : tensor.body) part = rewrite(part, [&](const Expr& old) { return old == best ? read : Expr(); });
    bulks_[id] = bulk_of(tensor.body);
  }

  void name_inlined(int id) {
    std::vector<int>& origins = compilation_.info(id).inlined;
    for (const int operand : analysis_.operands[id]) {
      if (stored_[operand] || analysis_.is_constant[operand] || origins.size() > kMostNamedOrigins) continue;
      const std::vector<int>& earlier = compilation_.info(operand).inlined;
      origins.insert(origins.end(), earlier.begin(), earlier.end());
      origins.push_back(graph_[operand].origin);
    }
    std::sort(origins.begin(), origins.end());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
    // Along a chain of moves that cancel, no formula grows, but this would.
    if (origins.size() > 4 * kMostNamedOrigins) origins.erase(origins.begin(), origins.end() - kMostNamedOrigins);
  }

  Compilation& compilation_;
  graph::Graph& graph_;
  const UseAnalysis analysis_;
  std::vector<bool> stored_;
  std::vector<Bulk> bulks_;
};

}  // namespace

Task<> inline_maps(Compilation& compilation) { co_await Inliner(compilation).run(); }

}  // namespace kiln::compile
