#pragma once

#include "backend/wgsl/hook.h"
#include "backend/wgsl/template_text.h"

namespace kiln::wgsl {

/// The axes of a Gemm, Gemv or Attention kernel by their roles. Columns go a vector at a time.
struct ProductWalks {
  explicit ProductWalks(const plan::Kernel& kernel);

  /// A hook whose first parameters are `batch` and those of `row` and `column` that are asked for.
  Hook hook(Module& module, std::string_view name, bool with_row, bool with_column, int width = 4) const;
  /// The template's fields for its tile and for finding its workgroup's place; see place.wgsl.
  Fields fields(Module& module, const plan::Kernel& kernel) const;
  Expr workgroups(const Tile& tile) const;

  Walk batch;
  Walk rows;
  Walk columns;
};

/// A term that is zero past the end of the last step, since whatever lies there could be NaN.
inline Expr masked(const Walk& steps, const Point& point, const Expr& term) {
  return select(steps.inside(point), point(term), 0);
}

}  // namespace kiln::wgsl
