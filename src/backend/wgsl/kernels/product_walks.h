#pragma once

#include "backend/wgsl/hook.h"
#include "backend/wgsl/lanes.h"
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

/// The threads of a tile that share a sum, and those that share a row.
Lanes slices_of(const plan::Kernel& kernel);
Lanes threads_of_row(const plan::Kernel& kernel);

/// A loop's steps, `4 * depth` at a time.
inline Walk stretches_of(const plan::Loop& loop, int depth) { return Walk(loop.reduce_axes, lane_var(4 * depth)); }
/// One of those, which a hook takes as its next parameter `k`.
class Stretch {
 public:
  Stretch(Hook& hook, const plan::Loop& loop, int depth);
  /// A term at one of its steps, or `padding` past the end of the sum.
  Expr at(const Expr& offset, const Expr& term, const Expr& padding = 0) const;

 private:
  Point& point_;
  Walk steps_;
  Expr end_;
  Exprs start_;
};

/// What a function does with the array `held`, which has a vector of weights for each step of a stretch.
enum class Held : uint8_t { Unused, Written, Read };
/// Adds the parameter `k`, and returns that stretch's sum for a vector of columns. The first term is the same for all.
std::string multiply_stretch(Hook hook, const plan::Loop& loop, int depth, Held held = Held::Unused);

}  // namespace kiln::wgsl
