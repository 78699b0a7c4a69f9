#include <algorithm>

#include "compile/contraction.h"
#include "compile/passes.h"
#include "expr/range.h"
#include "expr/rewrite.h"

namespace kiln::compile {
namespace {

std::optional<DType> narrowest_integer(const Expr& value) {
  if (is_real(value.type()) || value.type() == Type::Bool || value.type() == Type::U64) return std::nullopt;
  for (const DType dtype : {DType::Uint4, DType::Int4, DType::Uint8, DType::Int8}) {
    if (value->range.within(range_of(dtype).min, range_of(dtype).max)) return dtype;
  }
  return std::nullopt;
}

class Packer {
 public:
  Packer(Unit& unit, const Survey& survey, Definition& tensor, int vector_axis)
      : unit_(unit), survey_(survey), tensor_(tensor), vector_axis_(vector_axis) {}

  void run() {
    Expr& weights = tensor_.body[1];
    const Exprs loads = loads_in(weights);
    const auto is_quantised = [&](const Expr& read) { return survey_.is_dequantised[read->id]; };
    if (std::any_of(loads.begin(), loads.end(), is_quantised)) {
      weights = rewrite(weights, [&](const Expr& part) { return part->has_load ? pack_integers(part) : part; });
      return;
    }
    const auto is_half = [](const Expr& read) { return read->dtype == DType::Float16; };
    const bool stays_half = std::all_of(loads.begin(), loads.end(), is_half) && is_only_moved(weights);
    if (!is_blown_up(weights) && !is_in_order(weights)) {
      weights = packed(weights, stays_half ? DType::Float16 : dtype_for(weights.type()));
    }
  }

 private:
  static bool is_only_moved(const Expr& value) {
    if (value.op() == Op::Select) return is_only_moved(value.arg(1)) && is_only_moved(value.arg(2));
    return value.op() == Op::Load || value.is(0) || (value.op() == Op::Narrow && value->dtype == DType::Float16);
  }

  Exprs packed_order(const Expr& value) const {
    Exprs vars = vars_used(tensor_, value);
    std::stable_partition(vars.begin(), vars.end(), [&](const Expr& axis) { return axis->id != vector_axis_; });
    return vars;
  }

  bool is_in_order(const Expr& value) const {
    if (value.op() != Op::Load) return false;
    const Exprs vars = packed_order(value);
    const bool is_aligned = !vars.empty() && (vars.back().arg(0) % 4).is(0);
    return is_aligned &&
           flatten_index(value->args, unit_.graph[value->id].shape) == flatten_index(vars, plan::extents_of(vars));
  }

  bool is_blown_up(const Expr& value) const {
    double source_bits = 0;
    for (const Expr& read : loads_in(value)) source_bits += unit_.size(read->id) * bits_of(read->dtype);
    const int bits = bits_of(narrowest_integer(value).value_or(DType::Float16));
    return unit_.count(plan::extents_of(packed_order(value))) * bits > 2 * source_bits;
  }

  Expr packed(const Expr& value, DType dtype) {
    return unit_.extract(value, packed_order(value), dtype, tensor_.origin);
  }

  // The quantised numbers keep their width.
  Expr pack_integers(const Expr& part) {
    if (!uses_var(part, vector_axis_)) return part;
    if (const auto dtype = narrowest_integer(part); dtype && !is_blown_up(part)) {
      return is_in_order(part) ? part : packed(part, *dtype);
    }
    return {};
  }

  Unit& unit_;
  const Survey& survey_;
  Definition& tensor_;
  int vector_axis_;
};

}  // namespace

void pack_weights(Unit& unit) {
  const Survey survey(unit.graph);
  // Contractions that read the same weights in the same way, as the steps of a recurrent layer do, share one copy.
  ExprMap<Expr> done;
  for (const int id : survey.order) {
    Definition& tensor = unit.graph[id];
    if (tensor.kind != Kind::Contract || survey.is_constant[id]) continue;
    const Expr weights = tensor.body[1];
    if (!weights->has_load || !survey.is_known_at_load(weights)) continue;
    const int vector_axis = Contraction(unit, tensor).vector_axis;
    if (vector_axis < 0) continue;
    if (!done.contains(weights)) {
      Packer(unit, survey, tensor, vector_axis).run();
      done[weights] = tensor.body[1];
    }
    tensor.body[1] = done[weights];
  }
}

}  // namespace kiln::compile
