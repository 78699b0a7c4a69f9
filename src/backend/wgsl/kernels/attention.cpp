#include "backend/wgsl/kernels/generators.h"
#include "backend/wgsl/kernels/product_walks.h"
#include "backend/wgsl/operations.h"
#include "ir/plan/visible_keys.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kPrefill =
#include "wgsl/attention.inc"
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

void add_matrix_fields(const Tile& tile, Fields& fields) {
  const int width = tile.columns * tile.threads_across;
  const int stride = std::max(tile.depth, 16) + 2;
  fields.insert(fields.end(), {{"stride", cat(stride)},
                               {"key_matrices", cat(64 / tile.matrices.side)},
                               {"value_matrices", cat(4 * width / tile.matrices.side)},
                               {"value_turns", cat(64 * width / tile.threads())},
                               {"score_turns", cat(16 / tile.threads_across)}});
}

// Statements that move each of `count` matrices of sums one place forward, and the first to the end.
std::string rotation(int count) {
  return cat("let done = sums0; ", moves_forward("sums", count, 1), "sums", count - 1, " = done;");
}

}  // namespace

CompiledKernel attention(Module& module, const plan::Kernel& kernel) {
  const ProductWalks walks(kernel);
  const plan::Loop& loop = kernel.loops[0];
  const Tile& tile = kernel.tile;
  const bool is_decoding = tile.rows * tile.threads_down == 1;
  const Expr& key = loop.reduce_axes[0];
  const Walk keys({&key, 1});
  const Walk head({&loop.reduce_axes[1], 1}, lane_var(4));

  Hook load_query = walks.hook(module, "load_query", true, false);
  load_query.parameter("d", head);
  std::string code = load_query.returning(masked(head, load_query.point, loop.terms[plan::kQuery]), 4);

  Hook load_key = walks.hook(module, "load_key", false, false);
  load_key.parameter("key", keys);
  load_key.parameter("d", head);
  code += load_key.returning(masked(head, load_key.point, loop.terms[plan::kKey]), 4);

  Hook load_value = walks.hook(module, "load_value", false, true);
  load_value.parameter("key", keys);
  code += load_value.returning(load_value.point(loop.terms[plan::kValue]), 4);

  const int width = is_decoding ? 1 : 4;
  Hook logits = walks.hook(module, "logits", true, false, width);
  logits.parameter("keys", Walk({&key, 1}, logits.block.lane()));
  logits.result_parameter("result", plan::attention_score(key), width);
  code += logits.returning(logits.point(loop.terms[plan::kLogit]), width);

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

  const int short_unrolling = tile.columns > 2 ? 1 : 2;
  Fields fields = walks.fields(module, kernel);
  fields.insert(fields.end(),
                {{"keys", module.uniform(keys.count())},
                 {"head", head.count().is_constant() ? literal(head.count()) : module.uniform(head.count())},
                 {"is_limited", !visible.first.is(0) || visible.last != key.arg(0) - 1 ? "1" : "0"},
                 // Unrolling further gains little, and a cold start often waits for this pipeline.
                 {"unrolled", cat(tile.is_unrolled ? 4 : short_unrolling)},
                 {"next_sums", rotation(tile.columns)},
                 {"query_turns", cat(tile.rows * tile.threads_down * tile.depth / tile.threads())},
                 {"key_turns", cat(64 * tile.depth / tile.threads())}});
  fields.emplace_back("visible", expand_template(kVisible, fields));
  std::string_view text = is_decoding ? kDecode : kPrefill;
  if (tile.matrices.side > 0) {
    add_matrix_fields(tile, fields);
    text = kOnMatrices;
  } else if (tile.staging == Staging::InTurn) {
    fields.insert(fields.end(), {{"steps", cat(4 / tile.rows)},
                                 {"product_turns", module.uniform(4 * tile.rows)},
                                 {"neighbours", module.uniform(tile.threads_across)}});
    text = kSmall;
  }
  return module.finish(code + expand_template(text, fields), walks.workgroups(tile));
}

}  // namespace kiln::wgsl
