// An inverse is guessed from the strides of a load, and counts only if the simplifier proves it.
#include "compile/layout/invert_packing.h"

#include <algorithm>
#include <map>

#include "compile/layout/bit_field.h"
#include "ir/expr/polynomial.h"
#include "ir/expr/range.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

constexpr int kMostPieces = 16;

/// The positions along each axis.
using Box = std::vector<Range>;

/// A load that a stored tensor makes for its elements at `index`.
struct Reader {
  int tensor = 0;
  Exprs index;
  Expr read;
  /// If an element is only a field of what is read.
  std::optional<BitField> field;
};

/// The part of a weight that one reader holds.
struct Piece {
  Box box;
  Expr element;
};

/// Where a formula joins parts along an axis, each part's loads are listed over that part alone.
void list_readers(int tensor, const Exprs& index, const Expr& value, std::vector<Reader>& readers) {
  const Expr test = value.op() == Op::Select ? value.arg(0) : value;
  if (value.op() != Op::Select || test.op() != Op::Less || test.arg(0).op() != Op::Var || !test.arg(1).is_constant()) {
    ExprMap<std::optional<BitField>> fields;
    visit({&value, 1}, [&](const Expr& part) {
      if (const std::optional<BitField> field = as_bit_field(part)) fields[field->byte] = field;
    });
    for (const Expr& read : loads_in(value)) readers.push_back({tensor, index, read, fields[read]});
    return;
  }
  const Expr& axis = test.arg(0);
  const Expr& border = test.arg(1);
  for (const int arm : {1, 2}) {
    Exprs values(kMaxVars);
    values[axis->id] = arm == 1 ? var(axis->id, border) : var(axis->id, axis.arg(0) - border) + border;
    Exprs part = index;
    for (Expr& position : part) position = substitute(position, values);
    list_readers(tensor, part, substitute(value.arg(arm), values), readers);
  }
}

/// Where the positions divide a sum of Vars, as of a panel and a column in it, makes those the digits of one Var.
void join_digits(Exprs& positions, Exprs& index) {
  Exprs values(kMaxVars);
  visit(positions, [&](const Expr& part) {
    if ((part.op() != Op::Div && part.op() != Op::Mod) || part.arg(0).op() != Op::Add) return;
    const Polynomial sum(part.arg(0));
    const auto is_digit = [](const Polynomial::Term& term) {
      return term.monomial.op() == Op::Var && term.coefficient > 0;
    };
    if (sum.terms.size() < 2 || !std::ranges::all_of(sum.terms, is_digit)) return;
    const Expr whole = var(sum.terms[0].monomial->id, part.arg(0)->range.max - sum.offset + 1);
    for (const auto& [digit, stride] : sum.terms) values[digit->id] = whole / stride % digit.arg(0);
  });
  for (Exprs* list : {&positions, &index}) {
    for (Expr& entry : *list) entry = substitute(entry, values);
  }
}

/// Replaces each Var that the positions divide by its two digits, in them and in `index`, so that they become linear.
void split_digits(Exprs& positions, Exprs& index) {
  for (VarAllocator spare(index.size()); spare.room() > 0;) {
    Expr digit;
    visit(positions, [&](const Expr& part) {
      if ((part.op() == Op::Div || part.op() == Op::Mod) && part.arg(0).op() == Op::Var && part.arg(1).is_constant())
        digit = part;
    });
    if (!digit.defined()) return;
    const Expr& whole = digit.arg(0);
    const Expr& base = digit.arg(1);
    Exprs values(kMaxVars);
    values[whole->id] = var(whole->id, ceil_div(whole.arg(0), base)) * base + spare(base);
    for (Exprs* list : {&positions, &index}) {
      for (Expr& entry : *list) entry = substitute(entry, values);
    }
  }
}

/// The value of `index` at which a load with these `positions` would reach `wanted`, digit by digit.
Exprs solve(Exprs index, Exprs positions, const Exprs& wanted) {
  join_digits(positions, index);
  split_digits(positions, index);
  Exprs values(kMaxVars, 0);
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    Polynomial sum(positions[axis]);
    std::erase_if(sum.terms, [](const Polynomial::Term& term) { return term.monomial.op() != Op::Var; });
    std::multimap<int64_t, Polynomial::Term, std::greater<>> by_stride;
    Expr rest = wanted[axis] - sum.offset;
    for (const Polynomial::Term& term : sum.terms) {
      by_stride.emplace(std::abs(term.coefficient), term);
      if (term.coefficient < 0) rest = rest - term.coefficient * term.monomial->range.max;
    }
    for (const auto& [stride, term] : by_stride) {
      values[term.monomial->id] = term.coefficient < 0 ? term.monomial->range.max - rest / stride : rest / stride;
      rest = rest % stride;
    }
  }
  for (Expr& position : index) position = substitute(position, values);
  return index;
}

bool holds_exactly(DType dtype, const Expr& value) {
  if (!is_real(value.type())) return value->range.within(range_of(dtype).min, range_of(dtype).max);
  if (value.op() == Op::Narrow) return dtype == DType::Float16 && value->dtype == dtype;
  return value.op() == Op::Load && value->dtype != DType::Float64 && (dtype == value->dtype || dtype == DType::Float32);
}

bool is_rounded(DType weight, const Expr& element) {
  const auto is_half = [](const Expr& read) { return read->dtype == DType::Float16; };
  return weight == DType::Float32 && std::ranges::any_of(loads_in(element), is_half);
}

/// Strips the widenings and integer offsets from `value`, and undoes each in `stored`, which equals it.
void peel(Expr& value, Expr& stored) {
  while (!is_real(value.type()) && value.op() != Op::Load && !value->args.empty()) {
    const bool is_sum = value.op() == Op::Add || value.op() == Op::Sub;
    const Expr inner = value.arg(is_sum && value.op() == Op::Add && value.arg(0).is_constant() ? 1 : 0);
    if (is_sum) {
      const Expr& offset = value.arg(inner == value.arg(0) ? 1 : 0);
      if (!offset.is_constant()) return;
      stored = value.op() == Op::Add ? stored - offset : stored + offset;
    } else if (value.op() == Op::Cast && !is_real(inner.type()) && fits_32_bits(inner) &&
               inner->range.within(value->range.min, value->range.max)) {
      stored = cast(inner.type(), stored);
    } else {
      return;
    }
    value = inner;
  }
}

/// Takes `cut` out of the boxes, and says whether any of it was in them.
bool subtract(std::vector<Box>& boxes, const Box& cut) {
  bool has_cut = false;
  for (Box& box : std::exchange(boxes, {})) {
    if (!std::ranges::equal(box, cut, [](Range a, Range b) { return a.min <= b.max && b.min <= a.max; })) {
      boxes.push_back(std::move(box));
      continue;
    }
    has_cut = true;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      const auto [first, last] = cut[axis];
      if (box[axis].min < first) boxes.emplace_back(box)[axis].max = first - 1;
      if (box[axis].max > last) boxes.emplace_back(box)[axis].min = last + 1;
      box[axis] = {std::max(box[axis].min, first), std::min(box[axis].max, last)};
    }
  }
  return has_cut;
}

/// Sees a weight in its own shape or as one row, whichever makes its readers' positions linear.
class Inverter {
 public:
  Inverter(const graph::Graph& graph, int weight, Exprs shape)
      : graph_(graph),
        weight_(weight),
        shape_(std::move(shape)),
        index_(unflatten_index(var(0, product(shape_)), shape_)) {}

  /// Undefined unless the readers' pieces make up the whole.
  Expr element(const std::vector<Reader>& readers) const {
    std::vector<Box> missing(1);
    for (const Expr& extent : shape_) missing[0].push_back({0, extent->value.integer - 1});
    Expr whole;
    int pieces = 0;
    for (const Reader& reader : readers) {
      const std::optional<Piece> piece = piece_of(reader);
      if (!piece || !subtract(missing, piece->box)) continue;
      Expr is_inside = true;
      for (size_t axis = 0; axis < shape_.size(); ++axis)
        is_inside = is_inside && index_[axis] >= piece->box[axis].min && index_[axis] <= piece->box[axis].max;
      whole = whole.defined() ? select(is_inside, piece->element, whole) : piece->element;
      if (missing.empty()) return whole;
      if (++pieces == kMostPieces) break;
    }
    return {};
  }

 private:
  Exprs positions_of(const Expr& read) const {
    return shape_.size() == read->args.size() ? read->args : Exprs{flatten_index(read->args, graph_[weight_].shape)};
  }

  std::optional<Piece> piece_of(const Reader& reader) const {
    const Exprs positions = positions_of(reader.read);
    Piece piece;
    Exprs inside;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const Range reach = positions[axis]->range;
      const Range box{std::max<int64_t>(reach.min, 0), std::min(reach.max, shape_[axis]->value.integer - 1)};
      if (box.min > box.max) return std::nullopt;
      piece.box.push_back(box);
      inside.push_back(var(static_cast<int>(axis), box.max - box.min + 1) + box.min);
    }
    const int bits = reader.field ? reader.field->bits : 8;
    for (int field = 0; field < 8 / bits; ++field) {
      const Expr part = stored_field(reader, inside, field);
      if (!part.defined()) return std::nullopt;
      piece.element = field == 0 ? part : piece.element | (part << field * bits);
    }
    return piece;
  }

  /// One field of the element at `index_`, or all of it for a reader of whole elements, if that is proven for `inside`.
  Expr stored_field(const Reader& reader, const Exprs& inside, int field) const {
    const Definition& tensor = graph_[reader.tensor];
    const auto place_of = [&](Exprs wanted) {
      Exprs positions = positions_of(reader.read);
      if (reader.field) {
        positions.push_back(reader.field->place);
        wanted.emplace_back(field);
      }
      return solve(reader.index, positions, wanted);
    };
    Exprs place = place_of(inside);
    for (size_t axis = 0; axis < place.size(); ++axis) {
      if (!place[axis]->range.within(0, tensor.shape[axis]->value.integer - 1)) return {};
    }
    place.resize(kMaxVars);
    Expr value = substitute(tensor.body[0], place);
    if (!holds_exactly(tensor.dtype, value)) return {};
    Expr stored = load(reader.tensor, tensor.dtype, place_of(index_));
    peel(value, stored);
    const Exprs reads = loads_in(value);
    if (reads.size() != 1 || reads[0]->id != weight_ || positions_of(reads[0]) != inside) return {};
    Expr expected = reads[0];
    if (reader.field) expected = (expected >> field * reader.field->bits) & ((1 << reader.field->bits) - 1);
    // Only a rounding to the stored type has passed holds_exactly. It changes no float16.
    if (value.op() == Op::Narrow && (expected->dtype == DType::Float16 || is_rounded(expected->dtype, stored)))
      expected = narrow(DType::Float16, expected);
    return value == expected ? stored : Expr();
  }

  const graph::Graph& graph_;
  int weight_;
  Exprs shape_;
  /// Of the element at Var 0.
  Exprs index_;
};

}  // namespace

std::optional<plan::Inverse> inverse_of(const graph::Graph& graph, int weight, const std::vector<int>& packed) {
  std::vector<Reader> readers;
  for (const int id : packed) list_readers(id, axes_of(graph[id]), graph[id].body[0], readers);
  std::erase_if(readers, [&](const Reader& reader) { return reader.read->id != weight; });
  const Definition& tensor = graph[weight];
  Expr element = Inverter(graph, weight, tensor.shape).element(readers);
  if (!element.defined()) element = Inverter(graph, weight, {product(tensor.shape)}).element(readers);
  if (!element.defined()) return std::nullopt;
  return plan::Inverse{tensor.data, tensor.dtype, element, is_rounded(tensor.dtype, element)};
}

std::vector<plan::Inverse> invert_packing(Compilation& compilation, const UseAnalysis& analysis) {
  const graph::Graph& graph = compilation.graph;
  std::vector<bool> is_read_each_run(graph.size());
  for (const int id : analysis.order) {
    if (analysis.is_constant[id]) continue;
    for (const int operand : analysis.operands[id]) is_read_each_run[operand] = true;
  }
  std::map<int, std::vector<int>> packed;
  for (const int id : analysis.order) {
    const bool is_prepared =
        analysis.is_constant[id] && graph[id].kind == Kind::Map && compilation.info(id).alias.tensor < 0;
    if (!is_prepared || !is_read_each_run[id]) continue;
    for (const int source : analysis.operands[id]) {
      const bool is_large = graph[source].data.source() && compilation.size(source) > plan::kMostFoldedElements;
      if (is_large && !is_read_each_run[source]) packed[source].push_back(id);
    }
  }
  std::vector<plan::Inverse> inverses;
  for (const auto& [weight, maps] : packed) {
    if (std::optional<plan::Inverse> inverse = inverse_of(graph, weight, maps)) inverses.push_back(std::move(*inverse));
  }
  return inverses;
}

}  // namespace kiln::compile
