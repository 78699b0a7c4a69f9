#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite/attention.h"
#include "compile/rewrite/contraction.h"
#include "ir/expr/masking.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// Between the scores and the weights: on one path, and in all. Along a recurrence, the search would reach its start.
constexpr int kMostMaps = 24;
constexpr size_t kMostOpenedMaps = 64;
constexpr size_t kMostSearchedMaps = 512;

class Recogniser {
 public:
  Recogniser(Compilation& compilation, int id)
      : compilation_(compilation), graph_(compilation.graph), tensor_(graph_[id]), key_(reduce_axes_of(tensor_)[0]) {}

  std::optional<Definition> run() {
    if (key_.is_constant() || tensor_.body[0].op() != Op::Load || !may_be_quotient(tensor_.body[0]))
      return std::nullopt;
    scores_size_ = compilation_.size(tensor_.body[0]->id);
    Expr weight = unrounded(opened(tensor_.body[0]));
    const Expr guard = weight.op() == Op::Select && weight.arg(1).is(0) ? weight.arg(0) : Expr();
    const bool hides_nan = guard.defined() && guard.op() == Op::IsNan && guard.arg(0) == weight.arg(2);
    if (guard.defined()) weight = unrounded(weight.arg(2));
    const Expr logit = logit_of(weight);
    if (!logit.defined() || (guard.defined() && !hides_nan && !is_empty_row(guard, logit))) return std::nullopt;

    Exprs scores = loads_in(logit);
    std::erase_if(scores, [&](const Expr& read) { return !is_scores(read->id); });
    if (scores.size() != 1) return std::nullopt;
    scores_id = scores[0]->id;
    const Definition& product = graph_[scores_id];
    Exprs values = scores[0]->args;
    values.push_back(var(key_->id + 1, product.extents[0]));
    const Expr query = substitute(product.body[0], values);
    const Expr key = substitute(product.body[1], values);
    const Expr& value = tensor_.body[1];
    const Exprs channels = vars_used(axes_of(tensor_), value);
    const auto is_channel = [&](const Expr& axis) { return !uses_var(weight, axis->id); };
    if (uses_var(query, key_->id) || std::count_if(channels.begin(), channels.end(), is_channel) != 1)
      return std::nullopt;
    const uint64_t used = weight->vars | value->vars;
    for (const Expr& axis : axes_of(tensor_)) {
      if ((axis->vars & ~used) != 0) return std::nullopt;
    }
    if (values.back().is_constant() || !graph_.symbols.decide(key_.arg(0) > 0)) return std::nullopt;

    Definition attention = tensor_;
    attention.kind = Kind::Attention;
    attention.extents.push_back(product.extents[0]);
    const Expr formula =
        rewrite(logit, [&](const Expr& part) { return part == scores[0] ? plan::attention_score(key_) : Expr(); });
    // No part of a logit that holds the score can be stored, so its tensors must fit beside query, key and value.
    if (std::ssize(graph::operands_of({.body = {formula}})) + (sink_.defined() ? 4 : 3) >
        most_tensors_in_formula(compilation_.target)) {
      compilation_.plan.refusals.push_back(
          {compilation_.name(tensor_.origin), "not fused into attention: its logits read too many tensors"});
      return std::nullopt;
    }
    attention.body = {query, key, value, formula, guard.defined(), hides_nan};
    if (sink_.defined()) attention.body.push_back(sink_);
    origins.push_back(product.origin);
    return attention;
  }

  std::vector<int> origins;
  int scores_id = 0;

 private:
  // Weights that are never stored are never rounded to float16 either.
  static Expr unrounded(const Expr& value) { return value.op() == Op::Narrow ? value.arg(0) : value; }

  // Spares most products the search.
  bool may_be_quotient(const Expr& value) {
    if (++glances_ > kMostSearchedMaps) return false;
    switch (value.op()) {
      case Op::Load: return graph_[value->id].kind == Kind::Map && may_be_quotient(graph_[value->id].body[0]);
      case Op::Cast:
      case Op::Narrow: return may_be_quotient(value.arg(0));
      case Op::Select: return may_be_quotient(value.arg(2)) || may_be_quotient(value.arg(1));
      default: return value.op() == Op::Div;
    }
  }

  bool is_scores(int id) const {
    const Definition& source = graph_[id];
    return source.kind == Kind::Contract && source.extents.size() == 1 && compute_type(source.dtype) == Type::F32 &&
           compilation_.size(id) == scores_size_;
  }

  bool leads_to_scores(int id, int depth) {
    if (graph_[id].kind != Kind::Map || compilation_.size(id) != scores_size_ || depth > kMostMaps)
      return is_scores(id);
    if (const auto known = leads_.find(id); known != leads_.end()) return known->second;
    if (leads_.size() > kMostSearchedMaps) return false;
    const std::vector<int> operands = graph::operands_of(graph_[id]);
    const auto leads = [&](int operand) { return leads_to_scores(operand, depth + 1); };
    return leads_[id] = std::any_of(operands.begin(), operands.end(), leads);
  }

  // With the Maps between the scores and the weights written out.
  Expr opened(const Expr& value) {
    return replace_loads(value, [&](const Expr& read) {
      const Definition& source = graph_[read->id];
      if (source.kind != Kind::Map || !leads_to_scores(read->id, 0)) return read;
      if (!formulas_.contains(read->id)) {
        if (++opened_maps_ > kMostOpenedMaps) return read;
        formulas_[read->id] = opened(source.body[0]);
        origins.push_back(source.origin);
      }
      return substitute(formulas_[read->id], read->args);
    });
  }

  // Whether `read` is `term` reduced over the keys.
  bool is_reduction(const Expr& read, Reducer reducer, const Expr& term) {
    if (read.op() != Op::Load || uses_var(read, key_->id)) return false;
    const Definition& source = graph_[read->id];
    if (source.kind != Kind::Reduce || source.reducer != reducer || source.extents != tensor_.extents) return false;
    Exprs values = read->args;
    values.push_back(key_);
    return opened(substitute(source.body[0], values)) == term;
  }

  bool is_empty_row(const Expr& condition, const Expr& logit) {
    return condition.op() == Op::LessEqual && condition.arg(1) == hidden_logit(logit.type()) &&
           is_reduction(condition.arg(0), Reducer::Max, logit);
  }

  // The other operand, if `read` combines one with `term` reduced over the keys.
  Expr beside_reduction(const Expr& read, Reducer reducer, const Expr& term) {
    if (read.op() != Op::Load || uses_var(read, key_->id) || graph_[read->id].kind != Kind::Map) return {};
    const Expr formula = substitute(graph_[read->id].body[0], read->args);
    if (formula.op() != (reducer == Reducer::Max ? Op::Max : Op::Add)) return {};
    if (is_reduction(formula.arg(0), reducer, term)) return formula.arg(1);
    return is_reduction(formula.arg(1), reducer, term) ? formula.arg(0) : Expr();
  }

  // x, if `weight` is the softmax of x over the keys, and perhaps over a sink too.
  Expr logit_of(const Expr& weight) {
    if (weight.op() != Op::Div || weight.arg(0).op() != Op::Exp || weight.arg(0).arg(0).op() != Op::Sub) return {};
    const Expr& shifted = weight.arg(0).arg(0);
    const Expr& peak = shifted.arg(1);
    sink_ = beside_reduction(peak, Reducer::Max, shifted.arg(0));
    const bool is_softmax = sink_.defined()
                                ? beside_reduction(weight.arg(1), Reducer::Sum, weight.arg(0)) == exp(sink_ - peak)
                                : is_reduction(peak, Reducer::Max, shifted.arg(0)) &&
                                      is_reduction(weight.arg(1), Reducer::Sum, weight.arg(0));
    return is_softmax ? shifted.arg(0) : Expr();
  }

  Compilation& compilation_;
  graph::Graph& graph_;
  const Definition& tensor_;
  Expr key_;
  Expr sink_;
  double scores_size_ = 0;
  size_t glances_ = 0;
  size_t opened_maps_ = 0;
  std::unordered_map<int, bool> leads_;
  std::unordered_map<int, Expr> formulas_;
};

bool suits_backend(const Compilation& compilation, const Definition& attention) {
  const int most_head_size = compilation.profile().attention.most_head_size;
  if (most_head_size == 0) return true;
  const auto is_float32 = [](const Expr& term) { return term.type() == Type::F32; };
  const Expr widest = max(attention.extents[1], attention.shape[channel_axis(attention)]);
  return std::all_of(attention.body.begin(), attention.body.begin() + kHidesEmpty, is_float32) &&
         compilation.graph.symbols.decide(attention.extents[1] > 0 && widest <= most_head_size);
}

struct Replaced {
  int id;
  int scores;
  Definition product;
};

// For many queries, a CPU reads scores that are stored anyway, as for an output, faster than it computes them again.
void restore_products(Compilation& compilation, std::vector<Replaced>& replaced) {
  const UseAnalysis analysis(compilation);
  for (Replaced& one : replaced) {
    const double queries = compilation.count(plan::extents_of(Contraction(compilation, one.product).rows));
    if (analysis.consumers[one.scores] == 0 || queries <= compilation.profile().gemv.most_rows) continue;
    compilation.graph[one.id] = std::move(one.product);
    compilation.info(one.id).inlined.clear();
    compilation.refuse(one.id, "not fused into attention: its scores are needed elsewhere too");
  }
}

}  // namespace

Task<> recognise_attention(Compilation& compilation) {
  std::vector<Replaced> replaced;
  co_await for_each(UseAnalysis(compilation).order, [&](int id) {
    const Definition& tensor = compilation.graph[id];
    if (tensor.kind != Kind::Contract || tensor.extents.size() != 1 || !is_float(tensor.dtype)) return;
    Recogniser recogniser(compilation, id);
    if (auto attention = recogniser.run(); attention && suits_backend(compilation, *attention)) {
      replaced.push_back({id, recogniser.scores_id, std::exchange(compilation.graph[id], std::move(*attention))});
      compilation.info(id).inlined = std::move(recogniser.origins);
    }
  });
  if (!replaced.empty() && !compilation.profile().has_workgroups) restore_products(compilation, replaced);
}

}  // namespace kiln::compile
