#include "backend/wgsl/kernels/product_walks.h"

#include "ir/expr/quantised.h"
#include "ir/plan/visible_keys.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kPlace =
#include "wgsl/place.inc"
    ;

bool is_in_squares(const plan::Kernel& kernel) {
  const Tile& tile = kernel.tile;
  return tile.matrices.side == 0 && tile.threads_down % 2 == 0 &&
         (kernel.kind == plan::KernelKind::Gemm || tile.staging == Staging::Ahead);
}

// Under a causal mask the last queries take longest, and a large GPU would idle while they end. A small one gains more
// from keeping one head's keys in its cache.
bool is_bottom_first(const plan::Kernel& kernel) {
  const Tile& tile = kernel.tile;
  if (kernel.kind != plan::KernelKind::Attention || tile.staging != Staging::Ahead || tile.threads_down == 1)
    return false;
  const Expr last = plan::visible_keys(kernel.loops[0]).last;
  const auto rows = std::span(kernel.axes).last(kernel.row_axes + kernel.column_axes).first(kernel.row_axes);
  return !rows.empty() && depends_on(last, rows.back());
}

// Codes are masked where they lie in their word, so each column's sum is a power of two too large. That, and the zero
// point, are put right once: a weight costs three operations in place of five.
std::string multiply_codes(Hook& hook, const Stretch& stretch, int length, const Expr& row, const Quantised& weights,
                           const Expr& scale) {
  Block& block = hook.block;
  const auto codes_at = [&](int step) { return block.packed_codes(stretch.at(step, weights.codes)); };
  const int bits = bits_of(codes_at(0)->dtype);
  block.line("const PLACES = vec4u(1) << (vec4u(0, 1, 2, 3) * ", bits, ");");
  block.line("var sum = vec4f();");
  block.line("var lefts = vec4f();");
  for (int start = 0; start < length; start += 4) {
    const std::string left = block.vector(stretch.at(block.lane() + start, row));
    block.line("lefts += ", left, ';');
    for (int lane = 0; lane < 4; ++lane) {
      const std::string word = block.raw(codes_at(start + lane));
      block.line("sum += ", left, '.', "xyzw"[lane], " * vec4f(vec4u(", word, ") & (PLACES * ", (1 << bits) - 1, "));");
    }
  }
  const std::string zero = block.vector(cast(Type::F32, stretch.at(0, weights.zero)));
  block.line("sum = sum * (1 / vec4f(PLACES)) - dot(lefts, vec4f(1)) * ", zero, ';');
  const Expr sum = plan::loop_result(0, DType::Float32, {block.lane()});
  block.bind(sum, "sum");
  return hook.returning(sum * scale, 4);
}

}  // namespace

Lanes slices_of(const plan::Kernel& kernel) {
  const Tile& tile = kernel.tile;
  return {tile.threads(), tile.slices, tile.threads() / tile.slices, kernel.mapping.uses_subgroups};
}

Lanes threads_of_row(const plan::Kernel& kernel) {
  const Tile& tile = kernel.tile;
  return {tile.threads(), tile.threads_across, is_in_squares(kernel) ? 2 : 1, kernel.mapping.uses_subgroups,
          tile.staging == Staging::InTurn};
}

Stretch::Stretch(Hook& hook, const plan::Loop& loop, int depth)
    : point_(hook.point), steps_(loop.reduce_axes), end_(loop.reduce_axes.back().arg(0)) {
  const Walk stretches = stretches_of(loop, depth);
  start_ = unflatten_index(hook.parameter("k", stretches.count()), stretches.extents());
  start_.back() = start_.back() * (4 * depth);
}

Expr Stretch::at(const Expr& offset, const Expr& term, const Expr& padding) const {
  Exprs digits = start_;
  digits.back() = digits.back() + offset;
  steps_.place(point_, digits);
  return select(digits.back() < end_, point_(term), point_(padding));
}

ProductWalks::ProductWalks(const plan::Kernel& kernel)
    : batch(std::span(kernel.axes).first(kernel.axes.size() - kernel.row_axes - kernel.column_axes)),
      rows(std::span(kernel.axes).subspan(batch.extents().size(), kernel.row_axes)),
      columns(std::span(kernel.axes).last(kernel.column_axes), lane_var(4)) {}

Hook ProductWalks::hook(Module& module, std::string_view name, bool with_row, bool with_column, int width) const {
  Hook result(module, name, width);
  result.parameter("batch", batch);
  if (with_row) result.parameter("row", rows);
  if (with_column) result.parameter("column", columns);
  return result;
}

Expr ProductWalks::workgroups(const Tile& tile) const {
  return batch.count() * ceil_div(rows.count(), tile.rows * tile.threads_down) *
         ceil_div(columns.count(), tile.columns * tile.threads_across);
}

Fields ProductWalks::fields(Module& module, const plan::Kernel& kernel) const {
  const Tile& tile = kernel.tile;
  const Expr tiles_across = ceil_div(columns.count(), tile.columns * tile.threads_across);
  Fields result{
      {"vector", type_name(kernel.loops[0].result.type(), 4)},
      {"rows", cat(tile.rows)},
      {"columns", cat(tile.columns)},
      {"down", cat(tile.threads_down)},
      {"across", cat(tile.threads_across)},
      {"slices", cat(tile.slices)},
      {"depth", cat(tile.depth)},
      {"is_in_squares", is_in_squares(kernel) ? "1" : "0"},
      {"is_bottom_first", is_bottom_first(kernel) ? "1" : "0"},
      {"side", cat(tile.matrices.side)},
      {"matrices_deep", cat(4 * tile.depth / std::max(tile.matrices.side, 1))},
      {"workgroups", module.uniform(workgroups(tile))},
      {"tiles", module.uniform(ceil_div(rows.count(), tile.rows * tile.threads_down) * tiles_across)},
      {"tiles_across", module.uniform(tiles_across)},
      {"batches", module.uniform(batch.count() / kernel.splits)},
      {"splits", module.uniform(kernel.splits)},
      {"m", module.uniform(rows.count())},
      {"n", module.uniform(columns.count())},
  };
  const std::string entry = tile.matrices.side > 0 ? module.entry(tile.threads(), tile.matrices)
                                                   : module.entry(tile.threads(), kernel.mapping.uses_subgroups);
  result.emplace_back("entry", entry + expand_template(kPlace, result));
  return result;
}

// A factor that is the same all along it, such as a block's scale, is applied once.
std::string multiply_stretch(Hook hook, const plan::Loop& loop, int depth, Held held) {
  const Stretch stretch(hook, loop, depth);
  Block& block = hook.block;
  const int length = 4 * depth;
  const auto at = [&](const Expr& offset, const Expr& term) { return stretch.at(offset, term); };
  Expr weights = loop.terms[1];
  Expr scale = 1;
  const Expr any_offset = block.vars()(length);
  const auto is_invariant = [&](const Expr& term) {
    return at(0, term) == at(length - 1, term) && !depends_on(at(any_offset, term), any_offset);
  };
  if (weights.op() == Op::Mul && is_invariant(weights.arg(1))) {
    scale = at(0, weights.arg(1));
    weights = Expr(weights.arg(0));
  }
  const bool is_real_sum = held == Held::Unused && weights.type() == Type::F32;
  const std::optional<Quantised> parts = is_real_sum ? as_quantised(weights, {}) : std::nullopt;
  const bool has_codes = parts && parts->scale.is(1) && parts->condition.is(1) && is_invariant(parts->zero) &&
                         block.packed_codes(at(0, parts->codes)).defined() &&
                         block.packed_codes(at(length - 1, parts->codes)).defined();
  if (has_codes) return multiply_codes(hook, stretch, length, loop.terms[0], *parts, scale);
  block.line("var sum = ", type_name(weights.type(), 4), "();");
  for (int start = 0; start < length; start += 4) {
    const std::string left = block.vector(at(block.lane() + start, loop.terms[0]));
    for (int lane = 0; lane < 4; ++lane) {
      const std::string kept = cat("held[", start + lane, ']');
      const std::string right = held == Held::Read ? kept : block.vector(at(start + lane, weights));
      if (held == Held::Written) block.line(kept, " = ", right, ';');
      block.line("sum += ", left, '.', "xyzw"[lane], " * ", right, ';');
    }
  }
  const Expr sum = plan::loop_result(0, loop.result->dtype, {block.lane()});
  block.bind(sum, "sum");
  return hook.returning(sum * scale, 4);
}

}  // namespace kiln::wgsl
