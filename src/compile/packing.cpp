#include "compile/packing.h"

#include <algorithm>

#include "expr/range.h"
#include "expr/rewrite.h"

namespace kiln::compile {
namespace {

constexpr int kSpareVar = kMaxVars - 2;

std::optional<DType> narrowest_integer(const Exprs& values) {
  const Type type = values[0].type();
  if (type != Type::I32 && type != Type::U32 && type != Type::Index) return std::nullopt;
  for (const DType dtype : {DType::Uint2, DType::Uint4, DType::Int4, DType::Uint8, DType::Int8}) {
    const auto fits = [&](const Expr& value) { return value->range.within(range_of(dtype).min, range_of(dtype).max); };
    if (std::all_of(values.begin(), values.end(), fits)) return dtype;
  }
  return std::nullopt;
}

bool is_float16(const Expr& value) {
  if (value.op() == Op::Select) return is_float16(value.arg(1)) && is_float16(value.arg(2));
  return value.is(0) || ((value.op() == Op::Load || value.op() == Op::Narrow) && value->dtype == DType::Float16);
}

// How many neighbouring values of a Var share one value of `formula`, as a block of weights shares its scale.
Expr block_along(const Expr& formula, const Expr& axis) {
  Expr block = 1;
  visit({&formula, 1}, [&](const Expr& part) {
    if (part.op() != Op::Div || part.arg(0) != axis || !(part.arg(1) > block).is(1)) return;
    const Expr& size = part.arg(1);
    Exprs values(kMaxVars);
    values[axis->id] = var(axis->id, ceil_div(axis.arg(0), size)) * size + var(kSpareVar, size);
    if (!uses_var(substitute(formula, values), kSpareVar)) block = size;
  });
  return block;
}

class Packer {
 public:
  Packer(Unit& unit, const Survey& survey, const Weights& weights) : unit_(unit), survey_(survey), weights_(weights) {}

  Expr pack(const Exprs& parts) {
    const auto is_first = [&](const Expr& part) { return part == parts[0]; };
    const bool are_equal = std::all_of(parts.begin(), parts.end(), is_first);
    if (are_equal && (!parts[0]->has_load || !uses_var(parts[0], weights_.column->id))) return parts[0];
    for (const Expr& part : parts) {
      if (part.type() != parts[0].type()) return {};
    }
    if (const auto dtype = packed_dtype(parts)) {
      if (Expr whole = packed(parts, *dtype); whole.defined()) return whole;
    }
    for (const Expr& part : parts) {
      if (part.op() != parts[0].op() || part->dtype != parts[0]->dtype || (part->id != parts[0]->id)) return {};
    }
    if (parts[0]->args.empty()) return {};
    Exprs args;
    for (size_t position = 0; position < parts[0]->args.size(); ++position) {
      Exprs inner;
      for (const Expr& part : parts) inner.push_back(part.arg(position));
      if (!args.emplace_back(pack(inner)).defined()) return {};
    }
    return rebuild(parts[0], std::move(args));
  }

 private:
  // None for what is dequantised already, and so must be taken apart further.
  std::optional<DType> packed_dtype(const Exprs& parts) const {
    if (const auto dtype = narrowest_integer(parts)) return dtype;
    for (const Expr& read : loads_in(parts)) {
      if (survey_.is_dequantised[read->id]) return std::nullopt;
    }
    return std::all_of(parts.begin(), parts.end(), is_float16) ? DType::Float16 : dtype_for(parts[0].type());
  }

  // Undefined if the copy would be much larger than what it is made from.
  Expr packed(const Exprs& parts, DType dtype) {
    const Expr& column = weights_.column;
    Expr whole = parts.back();
    for (size_t part = parts.size() - 1; part-- > 0;) whole = select(column < weights_.ends[part], parts[part], whole);

    Exprs shape;
    Exprs index;
    Exprs values(kMaxVars);
    const auto add_axis = [&](const Expr& position, const Expr& extent) {
      index.push_back(position);
      shape.push_back(extent);
      return var(static_cast<int>(shape.size()) - 1, extent);
    };
    const Exprs outer = vars_used(weights_.outer, whole);
    // Narrow numbers go in blocks of four columns that fill 16 bytes, which a thread fetches with one load.
    const int depth = 32 / bits_of(dtype);
    const bool is_blocked =
        !unit_.target.is_cpu && depth > 2 && !outer.empty() && block_along(whole, outer.back()).is(1);
    constexpr int kPanel = plan::kPanelColumns;
    if (weights_.in_panels) values[column->id] = add_axis(column / kPanel, ceil_div(column.arg(0), kPanel)) * kPanel;
    for (const Expr& axis : outer) {
      const Expr size = is_blocked && axis == outer.back() ? depth : block_along(whole, axis);
      values[axis->id] = add_axis(axis / size, ceil_div(axis.arg(0), size)) * size;
    }
    if (is_blocked) {
      values[column->id] = add_axis(column / 4, ceil_div(column.arg(0), 4)) * 4;
      values[outer.back()->id] = values[outer.back()->id] + add_axis(outer.back() % depth, depth);
      values[column->id] = values[column->id] + add_axis(column % 4, 4);
    } else if (weights_.in_panels) {
      values[column->id] = values[column->id] + add_axis(column % kPanel, kPanel);
    } else {
      values[column->id] = add_axis(column, column.arg(0));
    }

    double source_bits = 0;
    for (const Expr& read : loads_in(whole)) source_bits += unit_.size(read->id) * bits_of(read->dtype);
    if (unit_.count(shape) * bits_of(dtype) > (is_float(dtype) ? 2 : 1.25) * source_bits + (1 << 19)) return {};
    const bool is_in_order = whole.op() == Op::Load && unit_.graph[whole->id].kind == Kind::Constant &&
                             (column.arg(0) % 4).is(0) &&
                             flatten_index(whole->args, unit_.graph[whole->id].shape) == flatten_index(index, shape);
    if (is_in_order) return whole;
    const Expr body = cast(compute_type(dtype), substitute(whole, values));
    const int id = unit_.graph.add({.dtype = dtype, .shape = shape, .body = {body}, .origin = weights_.origin}).id();
    unit_.notes(id).is_packed = true;
    return cast(whole.type(), load(id, dtype, index));
  }

  Unit& unit_;
  const Survey& survey_;
  const Weights& weights_;
};

}  // namespace

Expr pack(Unit& unit, const Survey& survey, const Weights& weights) {
  return Packer(unit, survey, weights).pack(weights.formulas);
}

}  // namespace kiln::compile
