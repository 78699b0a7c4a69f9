#include <algorithm>

#include "wgsl/forms.h"
#include "wgsl/hook.h"
#include "wgsl/template_text.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kTemplate =
#include "wgsl/gemm.inc"
    ;

struct Walks {
  explicit Walks(const plan::Kernel& kernel)
      : batch(std::span(kernel.axes).first(kernel.axes.size() - kernel.row_axes - kernel.column_axes)),
        rows(std::span(kernel.axes).subspan(batch.extents().size(), kernel.row_axes)),
        columns(std::span(kernel.axes).last(kernel.column_axes), var(kLaneVar, 4)),
        steps(kernel.stages[0].steps, var(kLaneVar, 4)) {}

  Walk batch;
  Walk rows;
  Walk columns;
  Walk steps;
};

// Both sides are zero past the last channel, since whatever lies there could be NaN.
Expr masked(const Walk& steps, const Point& point, const Expr& term) {
  return select(steps.inside(point), point(term), 0);
}

std::string hooks(Module& module, const plan::Kernel& kernel, const Walks& walks) {
  const plan::Stage& stage = kernel.stages[0];
  Hook left(module, "load_left", 4);
  left.parameter("batch", walks.batch);
  left.parameter("row", walks.rows);
  left.parameter("k", walks.steps);
  std::string text = left.returning(masked(walks.steps, left.point, stage.terms[0]), 4);

  Hook right(module, "load_right", 4);
  right.parameter("batch", walks.batch);
  right.parameter("column", walks.columns);
  const Expr k = right.parameter("k", walks.steps.count());
  const Walk single_steps(stage.steps, right.parameter("k_lane", 4));
  single_steps.place(right.point, k);
  text += right.returning(masked(single_steps, right.point, stage.terms[1]), 4);

  Hook store(module, "store", 4);
  store.parameter("batch", walks.batch);
  store.parameter("row", walks.rows);
  store.parameter("column", walks.columns);
  store.result_parameter(stage.result, 4);
  return text + store.storing(kernel.stores, walks.columns.along());
}

}  // namespace

Shader gemm(Module& module, const plan::Kernel& kernel) {
  const Walks walks(kernel);
  const plan::Tile& tile = kernel.tile;
  const int height = tile.rows * tile.threads_down;
  const int width = tile.columns * tile.threads_across;
  const int span = tile.staged ? tile.depth * tile.slices : 0;
  const int left_size = height * span;
  const int right_size = 4 * width * span;
  const int partial_size = tile.slices > 1 ? tile.rows * tile.threads() : 0;
  const Expr tiles_across = ceil_div(walks.columns.count(), width);
  const Expr tiles = ceil_div(walks.rows.count(), height) * tiles_across;
  const Expr workgroups = walks.batch.count() * tiles;
  const auto turns = [&](int size) { return cat((size + tile.threads() - 1) / tile.threads()); };
  const Type type = kernel.stages[0].result.type();
  const std::string code = hooks(module, kernel, walks);
  const Fields fields{
      {"entry", Module::entry(tile.threads())},
      {"vector", type_name(type, 4)},
      {"rows", cat(tile.rows)},
      {"columns", cat(tile.columns)},
      {"down", cat(tile.threads_down)},
      {"across", cat(tile.threads_across)},
      {"slices", cat(tile.slices)},
      {"is_sliced", cat(tile.slices - 1)},
      {"depth", cat(tile.depth)},
      {"is_staged", cat(span)},
      {"is_unrolled", cat(tile.depth - 1)},
      {"left_turns", turns(left_size)},
      {"right_turns", turns(right_size)},
      {"shared_size", cat(std::max(left_size + right_size, partial_size))},
      {"workgroups", module.uniform(workgroups)},
      {"tiles", module.uniform(tiles)},
      {"tiles_across", module.uniform(tiles_across)},
      {"batches", module.uniform(walks.batch.count() / kernel.splits)},
      {"splits", module.uniform(kernel.splits)},
      {"m", module.uniform(walks.rows.count())},
      {"n", module.uniform(walks.columns.count())},
      {"k", module.uniform(walks.steps.count())},
  };
  return module.finish(code + expand_template(kTemplate, fields), workgroups);
}

}  // namespace kiln::wgsl
