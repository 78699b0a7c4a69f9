#include <bit>

#include "backend/wgsl/kernels/generators.h"
#include "backend/wgsl/kernels/product_walks.h"
#include "backend/wgsl/operations.h"
#include "device/workgroup_memory.h"
#include "ir/plan/visible_keys.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kPrefill =
#include "wgsl/attention.inc"
    ;
constexpr std::string_view kPlain =
#include "wgsl/attention_plain.inc"
    ;
constexpr std::string_view kHalves =
#include "wgsl/attention_halves.inc"
    ;
constexpr std::string_view kSmall =
#include "wgsl/small_attention.inc"
    ;
constexpr std::string_view kOnMatrices =
#include "wgsl/matrix_attention.inc"
    ;
constexpr std::string_view kVisible =
#include "wgsl/visible_keys.inc"
    ;
constexpr std::string_view kDecode =
#include "wgsl/decode_attention.inc"
    ;

std::string on_matrices(const Tile& tile, Fields& fields) {
  const int width = tile.columns * tile.threads_across;
  const int stride = std::max(tile.depth, 16) + 2;
  fields.insert(fields.end(), {{"stride", cat(stride)},
                               {"key_matrices", cat(64 / tile.matrices.side)},
                               {"value_matrices", cat(4 * width / tile.matrices.side)},
                               {"value_turns", cat(64 * width / tile.threads())},
                               {"score_turns", cat(16 / tile.threads_across)}});
  return expand_template(kOnMatrices, fields);
}

std::string for_one_query(Module& module, const plan::Kernel& kernel, const Fields& fields) {
  const Lanes slices = slices_of(kernel);
  return lane_combination(module, "sum_of_channels", threads_of_row(kernel), Reducer::Sum, Type::F32, 4) +
         lane_combination(module, "peak_of_slices", slices, Reducer::Max, Type::F32, 1) +
         lane_combination(module, "sum_of_slices", slices, Reducer::Sum, Type::F32, 4) +
         lane_combination(module, "total_of_slices", slices, Reducer::Sum, Type::F32, 1) +
         expand_template(kDecode, fields);
}

std::string for_many_queries(Module& module, const plan::Kernel& kernel, const Expr& head, Fields& fields) {
  const Tile& tile = kernel.tile;
  const Lanes row = threads_of_row(kernel);
  std::string code = lane_combination(module, "peak_of_row", row, Reducer::Max, Type::F32, tile.rows);
  code += lane_combination(module, "total_of_row", row, Reducer::Sum, Type::F32, tile.rows, "peak_of_row");
  const bool is_on_halves = tile.arithmetic == Arithmetic::Halves;
  if (is_on_halves) module.enable_halves();
  fields.emplace_back("scale",
                      is_on_halves ? module.uniform(plan::scale_of_scores(kernel.loops[0].terms[plan::kLogit])) : "");
  if (tile.staging == Staging::InTurn) {
    fields.insert(fields.end(), {{"steps", cat(4 / tile.rows)},
                                 {"is_on_halves", is_on_halves ? "1" : "0"},
                                 {"element", is_on_halves ? "f16" : "f32"},
                                 {"product_turns", module.uniform(4 * tile.rows)},
                                 {"next_sums", moves_forward("sums", tile.columns, 1)}});
    return code + expand_template(kSmall, fields);
  }
  const int block = keys_of_turn(tile);
  const int width = tile.columns * tile.threads_across;
  const int steps = steps_of_word(tile.arithmetic);
  const int values =
      steps > 1 ? block : std::min<int>(block, std::bit_floor<unsigned>(block * (tile.depth | 1) / width));
  const int value_vectors = values / steps * width;
  std::string moves;
  for (int i = 0; i < tile.rows; ++i) moves += moves_forward(cat("sum", i, '_'), tile.columns, 1);
  fields.insert(fields.end(), {{"threads", cat(tile.threads())},
                               {"has_rest", head.integer() > 0 && (head % tile.depth).is(0) ? "0" : "1"},
                               {"staged_values", cat(values)},
                               {"value_turns", cat(tile.turns_for(value_vectors))},
                               {"value_vectors", cat(value_vectors)},
                               {"steps", cat(steps)},
                               {"fetch_turns", cat(tile.turns_for(std::max(value_vectors, block * tile.depth)))},
                               {"next_sums", moves}});
  add_sections(is_on_halves ? kHalves : kPlain, {"definitions", "score", "weigh", "sum"}, fields);
  return code + expand_template(kPrefill, fields);
}

}  // namespace

CompiledKernel attention(Module& module, const plan::Kernel& kernel) {
  const ProductWalks walks(kernel);
  const plan::Loop& loop = kernel.loops[0];
  const Tile& tile = kernel.tile;
  const bool is_decoding = tile.rows * tile.threads_down == 1;
  const Expr& key = loop.reduce_axes[0];
  const Walk keys({&key, 1});
  const bool is_on_halves = tile.arithmetic == Arithmetic::Halves;
  const plan::Loop head_loop{.reduce_axes = {loop.reduce_axes[1]}};
  // The small template stages single elements.
  const int steps = tile.staging == Staging::InTurn ? 1 : steps_of_word(tile.arithmetic);
  const Walk head = stretches_of(head_loop, steps);
  const auto returning = [&](Hook& hook, FunctionRef<Expr(int)> vector) {
    return steps > 1 ? hook.returning("vec4u", hook.block.packed({vector(0), vector(1)}))
                     : hook.returning(vector(0), 4);
  };
  const auto of_head = [&](Hook& hook, const Expr& term) {
    const Stretch stretch(hook, head_loop, steps);
    return returning(hook, [&](int i) { return stretch.at(hook.block.lane() + 4 * i, term); });
  };

  Hook load_query = walks.hook(module, "load_query", true, false);
  std::string code = of_head(load_query, loop.terms[plan::kQuery]);

  Hook load_key = walks.hook(module, "load_key", false, false);
  load_key.parameter("key", keys);
  const Expr& keys_term = loop.terms[plan::kKey];
  const bool has_last_key = is_decoding && keys_term.op() == Op::Select && keys_term.arg(0) == (key < key.arg(0) - 1);
  code += of_head(load_key, has_last_key ? keys_term.arg(1) : keys_term);
  if (has_last_key) {
    Hook last_key = walks.hook(module, "last_key", false, false);
    keys.place(last_key.point, keys.count() - 1);
    code += of_head(last_key, keys_term.arg(2));
  }

  Hook load_value = walks.hook(module, "load_value", false, true);
  const Expr first_key = load_value.parameter("key", keys.count());
  code += returning(load_value, [&](int i) {
    keys.place(load_value.point, i == 0 ? first_key : min(first_key + i, keys.count() - 1));
    const Expr value = load_value.point(loop.terms[plan::kValue]);
    return is_on_halves ? select(walks.columns.inside(load_value.point), value, 0) : value;
  });

  Hook logits = walks.hook(module, "logits", true, false);
  logits.parameter("keys", Walk({&key, 1}, logits.block.lane()));
  logits.result_parameter("result", plan::attention_score(key), 4);
  code += logits.returning(logits.point(loop.terms[plan::kLogit]), 4);

  const plan::VisibleKeys visible = plan::visible_keys(loop);
  Hook visible_keys = walks.hook(module, "visible_keys", true, false, 2);
  const Expr ends =
      select(visible_keys.block.lane() < 1, visible_keys.point(visible.first), visible_keys.point(visible.last));
  code += visible_keys.returning(ends, 2);

  Hook store = walks.hook(module, "store", true, true);
  store.result_parameter("result", loop.result, 4);
  store.result_parameter("peak", plan::attention_peak(), 1);
  store.result_parameter("total", plan::attention_total(), 1);
  store.guard_parameter("is_real");
  code += store.storing(kernel.stores, walks.columns.along());

  const int block = keys_of_turn(tile);
  Fields fields = walks.fields(module, kernel);
  fields.insert(fields.end(),
                {{"keys", module.uniform(keys.count())},
                 {"head", head.count().is_constant() ? literal(head.count()) : module.uniform(head.count())},
                 {"block", cat(block)},
                 {"has_last_key", has_last_key ? "1" : "0"},
                 {"staged", steps > 1 ? "vec4u" : "vec4f"},
                 {"is_limited", !visible.first.is(0) || visible.last != key.arg(0) - 1 ? "1" : "0"},
                 {"query_turns", cat(tile.turns_for(tile.rows * tile.threads_down * tile.depth))},
                 {"key_turns", cat(tile.turns_for(block * tile.depth))}});
  fields.emplace_back("visible", expand_template(kVisible, fields));
  code += is_decoding              ? for_one_query(module, kernel, fields)
          : tile.matrices.side > 0 ? on_matrices(tile, fields)
                                   : for_many_queries(module, kernel, head.count(), fields);
  return module.finish(code, walks.workgroups(tile));
}

}  // namespace kiln::wgsl
