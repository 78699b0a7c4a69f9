#include "compile/layout/packing.h"

#include <algorithm>
#include <map>

#include "compile/layout/bit_field.h"
#include "ir/expr/range.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// Quantised weights are padded to whole blocks, and no usual block is longer.
constexpr int64_t kLongestBlock = 256;

// Such as the sign of a float8. Packing the whole code in its place keeps every bit, and keeps it once.
bool is_part_of_code(const Expr& value) {
  const Exprs reads = loads_in(value);
  if (reads.size() != 1 || is_real(reads[0].type()) || bits_of(reads[0]->dtype) > 8) return false;
  return (value.op() == Op::And || value.op() == Op::ShiftRight) && !as_bit_field(value);
}

std::optional<DType> narrowest_integer(const Exprs& values) {
  const Type type = values[0].type();
  if ((type != Type::I32 && type != Type::U32 && type != Type::Index) || is_part_of_code(values[0]))
    return std::nullopt;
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
    const Expr member = VarAllocator({&formula, 1})(size);
    Exprs values(kMaxVars);
    values[axis->id] = var(axis->id, ceil_div(axis.arg(0), size)) * size + member;
    if (!depends_on(substitute(formula, values), member)) block = size;
  });
  return block;
}

class Packer {
 public:
  Packer(Compilation& compilation, const UseAnalysis& analysis, const Weights& weights)
      : compilation_(compilation), analysis_(analysis), weights_(weights) {}

  Expr run() {
    const Expr whole = pack(weights_.formulas);
    // A weight that could be packed only in part would be held twice.
    const auto is_copied = [&](const Expr& read) {
      return copied_bits_.contains(read->id) && compilation_.size(read->id) > plan::kMostFoldedElements;
    };
    return whole.defined() && std::ranges::none_of(loads_in(whole), is_copied) ? whole : Expr();
  }

 private:
  Expr pack(const Exprs& parts) {
    std::vector<const ExprNode*> nodes;
    for (const Expr& part : parts) nodes.push_back(part.node());
    const auto [known, is_new] = done_.try_emplace(std::move(nodes));
    if (is_new) known->second = pack_anew(parts);
    return known->second;
  }

  Expr pack_anew(const Exprs& parts) {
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

  // An axis's extent with the padding of the codes along it, without which they could not be unpacked whole.
  Expr padded_extent(const Expr& whole, const Expr& axis) const {
    Expr extent = axis.arg(0);
    for (const Expr& read : loads_in(whole)) {
      if (is_real(read.type())) continue;
      for (size_t i = 0; i < read->args.size(); ++i) {
        const Expr& position = read.arg(i);
        const Expr& size = compilation_.graph[read->id].shape[i];
        const Expr block = position.op() == Op::Div ? position.arg(1) : 1;
        if (position == axis / block && (size - position->range.max <= kLongestBlock).is(1))
          extent = max(extent, size * block);
      }
    }
    return extent;
  }

  // None for what is dequantised already, and so must be taken apart further.
  std::optional<DType> packed_dtype(const Exprs& parts) const {
    if (weights_.quad_axis.defined()) {
      const auto fits = [](const Expr& part) { return !is_real(part.type()) && part->range.within(-128, 127); };
      return std::ranges::all_of(parts, fits) ? std::optional(DType::Int8) : std::nullopt;
    }
    if (const auto dtype = narrowest_integer(parts)) return dtype;
    for (const Expr& read : loads_in(parts)) {
      if (analysis_.is_dequantised[read->id]) return std::nullopt;
    }
    return std::all_of(parts.begin(), parts.end(), is_float16) ? DType::Float16 : dtype_for(parts[0].type());
  }

  // Undefined if the copy, with the earlier ones, would be much larger than what they are made from.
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
    const int depth = 32 / bits_of(dtype);
    const bool is_blocked = compilation_.profile().layout.blocks_narrow_weights && depth > 2 && !outer.empty() &&
                            block_along(whole, outer.back()).is(1);
    const bool has_quads = !outer.empty() && outer.back() == weights_.quad_axis;
    constexpr int kPanel = kPanelColumns;
    if (weights_.in_panels) values[column->id] = add_axis(column / kPanel, ceil_div(column.arg(0), kPanel)) * kPanel;
    for (const Expr& axis : outer) {
      const Expr size = (is_blocked || has_quads) && axis == outer.back() ? depth : block_along(whole, axis);
      values[axis->id] = add_axis(axis / size, ceil_div(padded_extent(whole, axis), size)) * size;
    }
    if (is_blocked) {
      values[column->id] = add_axis(column / 4, ceil_div(column.arg(0), 4)) * 4;
      values[outer.back()->id] = values[outer.back()->id] + add_axis(outer.back() % depth, depth);
      values[column->id] = values[column->id] + add_axis(column % 4, 4);
    } else if (weights_.in_panels) {
      values[column->id] = values[column->id] + add_axis(column % kPanel, kPanel);
      if (has_quads) values[outer.back()->id] = values[outer.back()->id] + add_axis(outer.back() % depth, depth);
    } else {
      values[column->id] = add_axis(column, column.arg(0));
    }

    double source_bits = 0;
    double bits = compilation_.count(shape) * bits_of(dtype);
    const Exprs reads = loads_in(whole);
    for (const Expr& read : reads) {
      source_bits += compilation_.size(read->id) * bits_of(read->dtype);
      if (copied_bits_.contains(read->id)) bits += copied_bits_[read->id];
    }
    if (bits > (is_float(dtype) || has_quads ? 2 : 1.25) * source_bits + (1 << 19)) return {};
    const bool is_in_order =
        whole.op() == Op::Load && compilation_.graph[whole->id].kind == Kind::Constant && (column.arg(0) % 4).is(0) &&
        flatten_index(whole->args, compilation_.graph[whole->id].shape) == flatten_index(index, shape);
    if (is_in_order) return whole;
    const Expr body = cast(compute_type(dtype), substitute(whole, values));
    const int id =
        compilation_.graph.add({.dtype = dtype, .shape = shape, .body = {body}, .origin = weights_.origin}).id();
    compilation_.info(id).is_packed = true;
    for (const Expr& read : reads) copied_bits_[read->id] = bits / static_cast<double>(reads.size());
    return cast(whole.type(), load(id, dtype, index));
  }

  Compilation& compilation_;
  const UseAnalysis& analysis_;
  const Weights& weights_;
  std::map<std::vector<const ExprNode*>, Expr> done_;
  /// By source.
  std::map<int, double> copied_bits_;
};

}  // namespace

Expr pack(Compilation& compilation, const UseAnalysis& analysis, const Weights& weights) {
  return Packer(compilation, analysis, weights).run();
}

}  // namespace kiln::compile
