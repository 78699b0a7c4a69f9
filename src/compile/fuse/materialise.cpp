#include "compile/fuse/materialise.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

constexpr size_t kMostUses = 16;
constexpr double kLargestClosedFactor = 1 << 16;

enum class Purpose : uint8_t { Other, Operand, Weights, SingleRow, Logit };

// One way in which a stored tensor's kernel gets to evaluate a Map.
struct Use {
  int root = 0;
  uint64_t path = 0;  // equal paths reach equal indices, which a kernel computes once
  double evaluations = 0;
  Purpose purpose = Purpose::Other;
};

// Whether a Map could be computed by the last kernel that it depends on.
enum class Attachment : uint8_t { None, Epilogue, RowLoop };

// Moving data and padding it are free.
double cost_of(const Expr& body, const DeviceProfile::Fusion& tuning) {
  double cost = -tuning.load_cost;
  visit({&body, 1}, [&](const Expr& part) {
    const bool is_index = part.type() == Type::Index || !part->has_load;
    if (part.op() == Op::Load) {
      cost += tuning.load_cost;
    } else if (part.op() == Op::Pow || (part.op() == Op::Div && !is_index) ||
               (part.op() >= Op::Sqrt && part.op() <= Op::Erf)) {
      cost += tuning.transcendental_cost;
    } else if (!is_index && !(part.op() == Op::Select && !part.arg(0)->has_load)) {
      cost += 1;
    }
  });
  return std::max(cost, 0.0);
}

bool is_broadcast(const Expr& read) {
  const auto is_plain = [](const Expr& position) { return position.op() == Op::Var || position.is(0); };
  return std::all_of(read->args.begin(), read->args.end(), is_plain);
}

// Whether it loads from a position that comes from a gather.
bool walks(const Expr& body) {
  const auto has_gather = [](const Expr& read) {
    return std::ranges::any_of(loads_in(read->args), [](const Expr& inner) { return !loads_in(inner->args).empty(); });
  };
  return std::ranges::any_of(loads_in(body), has_gather);
}

class Chooser {
 public:
  Chooser(Compilation& compilation, const UseAnalysis& analysis)
      : compilation_(compilation),
        tuning_(compilation.profile().fusion),
        graph_(compilation.graph),
        analysis_(analysis),
        attachments_(graph_.size()),
        uses_(graph_.size()) {}

  std::vector<bool> run() {
    find_attachments();
    std::vector<bool> stored(graph_.size());
    for (auto id = analysis_.order.rbegin(); id != analysis_.order.rend(); ++id) {
      const TensorInfo& info = compilation_.info(*id);
      const bool is_forced =
          analysis_.is_output[*id] || info.alias.tensor >= 0 || info.is_packed || !info.patch.empty();
      stored[*id] = graph_[*id].kind != Kind::Map || is_forced || is_worth_storing(*id);
      pass_uses_on(*id, stored[*id]);
    }
    return stored;
  }

 private:
  void find_attachments() {
    // The position, in the order, of the last kernel that each tensor waits for.
    std::vector<int> anchors(graph_.size(), -1);
    // Which slice of that kernel's result, if it computes several. No thread has two of them.
    std::vector<int> siblings(graph_.size(), -1);
    for (int position = 0; position < analysis_.order.size(); ++position) {
      const int id = analysis_.order[position];
      const Definition& tensor = graph_[id];
      if (tensor.kind == Kind::Input || analysis_.is_constant[id]) continue;
      if (const bool has_patch = !compilation_.info(id).patch.empty(); has_patch || tensor.kind != Kind::Map) {
        anchors[id] = position;
        if (has_patch || has_epilogue(tensor.kind)) attachments_[id] = Attachment::Epilogue;
        continue;
      }
      for (const int operand : analysis_.operands[id]) anchors[id] = std::max(anchors[id], anchors[operand]);
      if (anchors[id] < 0) continue;
      if (compilation_.info(id).is_sibling) {
        attachments_[id] = Attachment::Epilogue;
        siblings[id] = id;
        continue;
      }
      const bool follows_rows = graph_[analysis_.order[anchors[id]]].kind == Kind::Reduce;
      Attachment attachment = Attachment::Epilogue;
      for (const Expr& read : loads_in(tensor.body)) {
        if (anchors[read->id] != anchors[id]) continue;
        const bool is_same_point = is_broadcast(read) && compilation_.size(read->id) == compilation_.size(id);
        if (siblings[id] < 0) siblings[id] = siblings[read->id];
        if (attachments_[read->id] == Attachment::None || siblings[id] != siblings[read->id] ||
            !(is_same_point || (follows_rows && is_broadcast(read)))) {
          attachment = Attachment::None;
          break;
        }
        if (!is_same_point || attachments_[read->id] == Attachment::RowLoop) attachment = Attachment::RowLoop;
      }
      attachments_[id] = attachment;
    }
  }

  bool is_worth_storing(int id) {
    const std::vector<Use>& uses = uses_[id];
    const double cost = cost_of(graph_[id].body[0], tuning_);
    if (cost == 0) return false;
    if (analysis_.is_constant[id]) return is_worth_preparing(id);
    double evaluations = 0;
    std::vector<int> roots;
    bool feeds_contraction = false;
    bool feeds_single_rows = true;
    bool feeds_logits = false;
    for (const Use& use : uses) {
      evaluations += use.evaluations;
      if (std::find(roots.begin(), roots.end(), use.root) == roots.end()) roots.push_back(use.root);
      feeds_contraction = feeds_contraction || use.purpose != Purpose::Other;
      feeds_single_rows = feeds_single_rows && use.purpose == Purpose::SingleRow;
      feeds_logits = feeds_logits || use.purpose == Purpose::Logit;
    }
    const bool has_one_root = roots.size() <= 1;
    const double steps = compilation_.steps(analysis_.loops[id]);
    const double size = steps * compilation_.size(id);
    if (attachments_[id] == Attachment::Epilogue) return feeds_contraction || !has_one_root || evaluations > size;
    // A Gemv normalises its row as it reads it, and a mask over queries and keys must not take quadratic memory.
    if (feeds_single_rows && attachments_[id] == Attachment::RowLoop) return false;
    const Exprs& shape = graph_[id].shape;
    const auto growing_axes = std::count_if(shape.begin(), shape.end(), [](const Expr& n) { return n->has_symbol; });
    if (feeds_logits && (growing_axes > 1 || size > compilation_.threshold(tuning_.largest_stored_mask))) return false;
    if (attachments_[id] == Attachment::RowLoop && (feeds_contraction || evaluations > 3 * size)) return true;
    // A walk, as down a tree, stays in the cache only in its own order, and each step brings all earlier ones along.
    const bool is_reduced = std::ranges::any_of(roots, [&](int root) { return graph_[root].kind == Kind::Reduce; });
    if (!feeds_contraction && (is_reduced || evaluations > size) && walks(graph_[id].body[0])) return true;
    // A broadcast over the few lanes of a vector is computed once.
    if (has_one_root && !feeds_contraction && evaluations <= 4 * size) return false;
    if (size == steps && cost <= 2) return false;
    const bool is_repeated =
        !has_one_root && (cost > tuning_.most_repeated_cost || roots.size() > tuning_.most_repeating_kernels);
    const double storing_cost = steps * compilation_.threshold(tuning_.dispatch_cost) + tuning_.round_trip_cost * size;
    if (!is_repeated && (evaluations - size) * (cost + cost_of_own_operands(id)) < storing_cost) return false;
    compilation_.refuse(
        id, cat("stored, not inlined: each element would be computed ", std::round(evaluations / size), " times"));
    return true;
  }

  // They are computed as often as it is, or else stored in its place, as the sigmoid of a SiLU would be.
  double cost_of_own_operands(int id) const {
    double cost = 0;
    for (const int operand : analysis_.operands[id]) {
      if (graph_[operand].kind == Kind::Map && analysis_.consumers[operand] == 1 && !analysis_.is_constant[operand] &&
          attachments_[operand] == Attachment::None && compilation_.size(operand) == compilation_.size(id))
        cost += cost_of(graph_[operand].body[0], tuning_);
    }
    return cost;
  }

  // A broadcast or a dequantisation would grow, and weights are prepared when they are packed.
  bool is_worth_preparing(int id) const {
    if (analysis_.is_dequantised[id]) return false;
    const auto is_left_factor = [&](const Use& use) {
      const Definition& root = graph_[use.root];
      return root.kind == Kind::Contract && root.body[0].op() == Op::Load && root.body[0]->id == id;
    };
    // A closed formula, such as a Fourier matrix, would be computed again for each tile of a product.
    if (analysis_.operands[id].empty() && std::ranges::any_of(uses_[id], is_left_factor))
      return compilation_.size(id) <= kLargestClosedFactor;
    double source_size = 0;
    for (const int operand : analysis_.operands[id]) source_size += compilation_.size(operand);
    const auto is_needed_each_run = [&](const Use& use) {
      return use.purpose != Purpose::Weights && !analysis_.is_constant[use.root];
    };
    return compilation_.size(id) <= source_size && std::any_of(uses_[id].begin(), uses_[id].end(), is_needed_each_run);
  }

  Use own_use(int id, size_t part) const {
    const Definition& tensor = graph_[id];
    double points = compilation_.count(tensor.extents) * (tensor.kind == Kind::Scatter ? 1 : compilation_.size(id));
    // Nothing is computed again for each place of the result.
    if (tensor.kind == Kind::Sort || tensor.kind == Kind::Suppress)
      points /= std::max(compilation_.count({tensor.shape.back()}), 1.0);
    const double steps = compilation_.steps(analysis_.loops[id]);
    if (tensor.kind != Kind::Contract && tensor.kind != Kind::Attention) return {id, 0, steps * points};
    const Exprs used = vars_used(tensor, tensor.body[part]);
    const double distinct = compilation_.count(plan::extents_of(used));
    Purpose purpose = Purpose::Operand;
    if (tensor.kind == Kind::Attention) {
      points /= compilation_.count({tensor.extents[1]});
      if (part == plan::kLogit) purpose = Purpose::Logit;
    } else if (part == 1) {
      purpose = Purpose::Weights;
    } else if (vars_used(axes_of(tensor), tensor.body[0]).empty()) {
      purpose = Purpose::SingleRow;
    }
    return {id, part, steps * distinct * std::ceil(points / std::max(distinct, 1.0) / tuning_.tile_reuse), purpose};
  }

  void pass_uses_on(int id, bool is_stored) {
    const Definition& tensor = graph_[id];
    for (size_t part = 0; part < tensor.body.size(); ++part) {
      if (is_stored) uses_[id] = {own_use(id, part)};
      for (const Expr& read : loads_in(tensor.body[part])) {
        if (graph_[read->id].kind != Kind::Map) continue;
        uint64_t step = 0;
        for (const Expr& position : read->args) step = step * 31 + position->hash;
        for (Use use : uses_[id]) {
          if (!is_pointwise(graph_, tensor, read)) use.path = use.path * 1000003 + step;
          if (compilation_.info(id).is_concat)
            use.evaluations *= compilation_.size(read->id) / std::max(compilation_.size(id), 1.0);
          add_use(uses_[read->id], use);
        }
      }
    }
    uses_[id] = {};
  }

  static void add_use(std::vector<Use>& uses, const Use& use) {
    const auto is_same = [&](const Use& other) { return other.root == use.root && other.path == use.path; };
    if (std::any_of(uses.begin(), uses.end(), is_same)) return;
    if (uses.size() < kMostUses) return uses.push_back(use);
    uses.back().evaluations += use.evaluations;
  }

  Compilation& compilation_;
  const DeviceProfile::Fusion& tuning_;
  const graph::Graph& graph_;
  const UseAnalysis& analysis_;
  std::vector<Attachment> attachments_;
  std::vector<std::vector<Use>> uses_;
};

}  // namespace

std::vector<bool> choose_stored(Compilation& compilation, const UseAnalysis& analysis) {
  return Chooser(compilation, analysis).run();
}

}  // namespace kiln::compile
