#include <cmath>

#include "expr/polynomial.h"
#include "wgsl/forms.h"
#include "wgsl/operations.h"
#include "wgsl/product_walks.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kPrefill =
#include "wgsl/attention.inc"
    ;
constexpr std::string_view kDecode =
#include "wgsl/decode_attention.inc"
    ;

// The first and last key that causal and sliding-window masks leave to a query.
struct Visible {
  Expr first;
  Expr last;

  void narrow_by_condition(const Expr& condition, const Expr& key) {
    if (condition.op() == Op::And) {
      for (const Expr& part : condition->args) narrow_by_condition(part, key);
    }
    if (condition.op() != Op::Less || condition.arg(0).type() != Type::Index) return;
    const Expr negative = condition.arg(0) - condition.arg(1);
    const int64_t sign = Polynomial(negative).coefficient_of(key);
    const Expr rest = negative - key * sign;
    if (uses_var(rest, key->id)) return;
    if (sign == 1) last = min(last, -1 - rest);
    if (sign == -1) first = max(first, rest + 1);
  }

  void narrow_by_logit(const Expr& logit, const Expr& key) {
    if (logit.op() == Op::Add) {
      for (const Expr& part : logit->args) narrow_by_logit(part, key);
    }
    if (logit.op() != Op::Select) return;
    if (logit.arg(2).is(-HUGE_VAL)) {
      narrow_by_condition(logit.arg(0), key);
      narrow_by_logit(logit.arg(1), key);
    } else if (logit.arg(1).is(-HUGE_VAL)) {
      narrow_by_condition(!logit.arg(0), key);
    }
  }
};

}  // namespace

Shader attention(Module& module, const plan::Kernel& kernel) {
  const ProductWalks walks(kernel);
  const plan::Stage& stage = kernel.stages[0];
  const plan::Tile& tile = kernel.tile;
  const bool is_decoding = tile.rows == 1;
  const Expr& key = stage.steps[0];
  const Walk keys({&key, 1});
  const Walk head({&stage.steps[1], 1}, var(kLaneVar, 4));

  Hook load_query = walks.hook(module, "load_query", true, false);
  load_query.parameter("d", head);
  std::string code = load_query.returning(masked(head, load_query.point, stage.terms[plan::kQuery]), 4);

  Hook load_key = walks.hook(module, "load_key", false, false);
  load_key.parameter("key", keys);
  load_key.parameter("d", head);
  code += load_key.returning(masked(head, load_key.point, stage.terms[plan::kKey]), 4);

  Hook load_value = walks.hook(module, "load_value", false, true);
  load_value.parameter("key", keys);
  code += load_value.returning(load_value.point(stage.terms[plan::kValue]), 4);

  const int width = is_decoding ? 1 : 4;
  Hook logits = walks.hook(module, "logits", true, false, width);
  logits.parameter("keys", Walk({&key, 1}, logits.block.lane()));
  logits.result_parameter("result", plan::attention_score(key), width);
  code += logits.returning(logits.point(stage.terms[plan::kLogit]), width);

  const Visible all{0, key.arg(0) - 1};
  Visible visible = all;
  visible.narrow_by_logit(stage.terms[plan::kLogit], key);
  Hook visible_keys = walks.hook(module, "visible_keys", true, false, 2);
  const Expr ends =
      select(visible_keys.block.lane() < 1, visible_keys.point(visible.first), visible_keys.point(visible.last));
  code += visible_keys.returning(ends, 2);

  Hook store = walks.hook(module, "store", true, true);
  store.result_parameter("result", stage.result, 4);
  store.result_parameter("peak", plan::attention_peak(), 1);
  store.result_parameter("total", plan::attention_total(), 1);
  store.guard_parameter("is_real");
  code += store.storing(kernel.stores, walks.columns.along());

  Fields fields = walks.fields(module, kernel);
  fields.insert(fields.end(),
                {{"keys", module.uniform(keys.count())},
                 {"head", head.count().is_constant() ? literal(head.count()) : module.uniform(head.count())},
                 {"is_limited", visible.first != all.first || visible.last != all.last ? "1" : "0"},
                 {"query_turns", cat(tile.rows * tile.threads_down * tile.depth / tile.threads())},
                 {"key_turns", cat(64 * tile.depth / tile.threads())}});
  return module.finish(code + expand_template(is_decoding ? kDecode : kPrefill, fields), walks.workgroups(tile));
}

}  // namespace kiln::wgsl
