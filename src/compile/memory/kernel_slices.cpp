#include "compile/memory/kernel_slices.h"

#include <algorithm>

#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::Kernel;

int pages_in(const std::vector<Reach>& reaches) {
  int count = 0;
  for (const Reach& reach : reaches) count += reach.count();
  return count;
}

// A Var in cells, the least that a slice can cover. Along the last, a cell is a whole vector.
class Ruler {
 public:
  Ruler(const Pages& pages, const Exprs& places, Expr axis, int64_t extent, bool is_last)
      : pages_(pages), places_(places), axis_(std::move(axis)), extent_(extent), cell_(is_last ? 4 : 1) {}

  const Expr& axis() const { return axis_; }
  int64_t cells() const { return (extent_ + cell_ / 2) / cell_; }

  // The Var of a slice over these cells, and the substitution that moves a formula there.
  Expr slice_var(int64_t first, int64_t end) const { return var(axis_->id, start_of(end) - start_of(first)); }
  Exprs substitution(int64_t first, int64_t end) const {
    Exprs values(kMaxVars);
    values[axis_->id] = slice_var(first, end) + start_of(first);
    return values;
  }

  std::vector<Reach> reaches(int64_t first, int64_t end) const {
    const Exprs values = substitution(first, end);
    std::vector<Reach> found;
    for (const Expr& place : places_) found.push_back(pages_.reach(substitute(place, values)));
    return found;
  }

  // The ends of the runs of cells that reach the same pages. Empty if there are more than `most`.
  std::vector<int64_t> run_ends(int most) const {
    std::vector<int64_t> ends;
    for (int64_t first = 0; first < cells(); first = ends.back()) {
      if (std::ssize(ends) == most) return {};
      const std::vector<Reach> wanted = reaches(first, first + 1);
      int64_t end = first + 1;
      for (int64_t too_far = cells() + 1; too_far - end > 1;) {
        const int64_t middle = (end + too_far) / 2;
        const bool is_alike = reaches(first, middle) == wanted && reaches(middle - 1, middle) == wanted;
        (is_alike ? end : too_far) = middle;
      }
      ends.push_back(end);
    }
    return ends;
  }

 private:
  int64_t start_of(int64_t cell) const { return cell == cells() ? extent_ : cell * cell_; }

  const Pages& pages_;
  const Exprs& places_;
  Expr axis_;
  int64_t extent_;
  int64_t cell_;
};

Kernel slice_of(Kernel kernel, const Ruler& ruler, int64_t first, int64_t end) {
  const Exprs values = ruler.substitution(first, end);
  transform(kernel, [&](const Expr& value) { return substitute(value, values); });
  const Expr moved = ruler.slice_var(first, end);
  const bool is_axis = std::ranges::count(kernel.axes, ruler.axis()) > 0;
  Exprs& vars = is_axis ? kernel.axes : kernel.loops[0].reduce_axes;
  const auto place = std::ranges::find(vars, ruler.axis());
  *place = moved;
  if (!moved.is_constant()) return kernel;
  if (const auto from_end = vars.end() - place; is_axis && from_end <= kernel.row_axes + kernel.column_axes) {
    --(from_end <= kernel.column_axes ? kernel.column_axes : kernel.row_axes);
  }
  vars.erase(place);
  return kernel;
}

// Whether a position moves with a Var other than through what it loads.
bool follows(const Expr& position, int id) {
  if (!uses_var(position, id) || is_read(position.op())) return false;
  return position.op() == Op::Var ||
         std::ranges::any_of(position->args, [&](const Expr& part) { return follows(part, id); });
}

}  // namespace

Exprs places_of(const Pages& pages, const Kernel& kernel) {
  Exprs places = loads_in(values_of(kernel));
  for (const plan::Store* store : stores_of(kernel)) places.push_back(store->target);
  std::erase_if(places, [&](const Expr& place) { return !pages.is_split(place->id); });
  return places;
}

std::vector<Kernel> cut_into_slices(const Compilation& compilation, const Pages& pages, const Kernel& kernel,
                                    const Exprs& vars) {
  const Exprs places = places_of(pages, kernel);
  int reached = 0;
  for (const Expr& place : places) reached += pages.reach(place).count();

  // The best Var is that whose first, middle and last cell reach the fewest pages.
  int fewest = 3 * reached;
  std::optional<Ruler> best;
  std::vector<int64_t> best_ends;
  for (const Expr& axis : vars) {
    const auto moves = [&](const Expr& place) { return follows(place.arg(0), axis->id); };
    if (axis.op() != Op::Var || std::ranges::none_of(places, moves)) continue;
    const Ruler ruler(pages, places, axis, compilation.graph.symbols.hint(axis.arg(0)), axis == vars.back());
    if (ruler.cells() < 2) continue;
    int sampled = 0;
    for (const int64_t cell : {int64_t{0}, ruler.cells() / 2, ruler.cells() - 1}) {
      sampled += pages_in(ruler.reaches(cell, cell + 1));
    }
    std::vector<int64_t> ends = sampled < fewest ? ruler.run_ends(4 * reached) : std::vector<int64_t>();
    if (ends.size() < 2) continue;
    fewest = sampled;
    best.emplace(ruler);
    best_ends = std::move(ends);
  }
  if (best) compilation.graph.symbols.pin(best->axis().arg(0));
  std::vector<Kernel> slices;
  int64_t first = 0;
  for (const int64_t end : best_ends) slices.push_back(slice_of(kernel, *best, std::exchange(first, end), end));
  return slices;
}

}  // namespace kiln::compile
