#include <algorithm>

#include "compile/fuse/group.h"
#include "compile/layout/layout.h"
#include "ir/expr/polynomial.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// The reader's Vars in terms of the kernel's, and where in the kernel they are within range. Those that a load
// leaves out stay undefined.
struct Match {
  Exprs values;
  Expr condition = true;
};

// Solves `position == along`, where the position is a stretch of an axis, numbered by Vars as digits.
bool match_digits(const Expr& position, const Expr& along, const Expr& extent, Match& match) {
  const int64_t start = Polynomial(position).offset;
  Exprs digits;
  Expr length = 1;
  for (Expr rest = position - start; !rest.is(0);) {
    Expr digit;
    visit({&rest, 1}, [&](const Expr& part) {
      if (part.op() == Op::Var && !uses_var(rest - part * length, part->id)) digit = part;
    });
    if (!digit.defined() || digit->id >= match.values.size() || match.values[digit->id].defined()) return false;
    rest = rest - digit * length;
    length = length * digit.arg(0);
    digits.insert(digits.begin(), digit);
  }
  if (digits.empty() || start < 0 || !(start + length <= extent).is(1)) return false;
  if (length != extent) match.condition = match.condition && along >= start && along < start + length;
  const Exprs values = unflatten_index(along - start, plan::extents_of(digits));
  for (size_t i = 0; i < digits.size(); ++i) match.values[digits[i]->id] = values[i];
  return true;
}

std::optional<Match> match_axes(const Definition& reader, const Expr& read, const Definition& source,
                                const Member& member) {
  Match match{Exprs(reader.shape.size())};
  for (size_t axis = 0; axis < source.shape.size(); ++axis) {
    const Expr& extent = source.shape[axis];
    if (!extent.is(1) && !match_digits(read.arg(axis), member.index[axis], extent, match)) return std::nullopt;
  }
  return match;
}

// Likewise where the reader is a reshape of the source, taken in its own order or in that of memory.
std::optional<Match> match_reshape(Compilation& compilation, const Definition& reader, const Expr& read,
                                   const Member& member) {
  const Exprs& source_shape = compilation.graph[member.tensor].shape;
  if (product(source_shape) != product(reader.shape)) return std::nullopt;
  const Expr position = flatten_index(axes_of(reader), reader.shape);
  for (const int inner : {static_cast<int>(source_shape.size()) - 1, compilation.info(member.tensor).inner}) {
    if (inner < 0) continue;
    const auto reordered = [&](Exprs list) {
      std::rotate(list.begin() + inner, list.begin() + inner + 1, list.end());
      return list;
    };
    const Exprs shape = reordered(source_shape);
    if (flatten_index(reordered(read->args), shape) != position) continue;
    return Match{unflatten_index(flatten_index(reordered(member.index), shape), reader.shape)};
  }
  return std::nullopt;
}

class Attacher {
 public:
  Attacher(Compilation& compilation, const Group& group, int id, VarAllocator spare)
      : compilation_(compilation), spare_(spare), group_(group), id_(id), tensor_(compilation.graph[id]) {}

  std::optional<Group> run() {
    const Exprs loads = loads_in(tensor_.body[0]);
    const auto first = std::find_if(loads.begin(), loads.end(), [&](const Expr& l) { return group_.find(l->id); });
    const Member& member = *group_.find((*first)->id);
    if (!member.value.defined()) return std::nullopt;
    auto match = match_axes(tensor_, *first, compilation_.graph[member.tensor], member);
    if (!match) match = match_reshape(compilation_, tensor_, *first, member);
    if (!match) return std::nullopt;
    values_ = std::move(match->values);
    condition_ = member.condition && match->condition;
    if (!condition_.is(1) && group_.kernel.column_axes == 0) return std::nullopt;

    // What is left over becomes the reduce axes of a new loop.
    const bool is_reduce = tensor_.kind == Kind::Reduce;
    for (size_t axis = 0; axis < values_.size(); ++axis) {
      if (!values_[axis].defined()) values_[axis] = new_reduce_axis(tensor_.shape[axis]);
    }
    if (is_reduce && !reduce_axes_.empty()) return std::nullopt;
    const Exprs index = values_;
    for (const Expr& extent : tensor_.extents) values_.push_back(new_reduce_axis(extent));
    const DeviceProfile::Fusion& tuning = compilation_.profile().fusion;
    const bool needs_loop = is_reduce || !reduce_axes_.empty();
    if (needs_loop && (!group_.takes_loops || group_.kernel.loops.size() >= tuning.most_loops)) return std::nullopt;

    const Expr value = value_in_group(loads);
    if (!value.defined()) return std::nullopt;
    Group joined = group_;
    if (!needs_loop) {
      joined.add(compilation_, {id_, index, value, condition_}, joined.kernel.stores);
      return joined;
    }
    const Expr body = substitute(tensor_.body[0], values_);
    const Exprs reduce_axes = loop_order(reduce_axes_, contiguous_var(compilation_, body, reduce_axes_));
    if (is_reduce) {
      joined.add_reduction(compilation_, id_, index, reduce_axes, {value});
      return joined;
    }
    const double terms = compilation_.count(plan::extents_of(group_.kernel.loops[0].reduce_axes));
    if (compilation_.count(plan::extents_of(reduce_axes)) >
        tuning.most_writes_for_each_read * std::max(terms, tuning.short_row))
      return std::nullopt;
    joined.add(compilation_, {id_, index, value}, joined.kernel.loops.emplace_back(reduce_axes).stores);
    joined.members.back().value = {};
    return joined;
  }

 private:
  Expr new_reduce_axis(const Expr& extent) {
    if (extent.is(1)) return 0;
    return reduce_axes_.emplace_back(spare_(extent));
  }

  // Undefined if a member is read anywhere but at the point that the kernel has just computed.
  Expr value_in_group(const Exprs& loads) const {
    for (const Expr& read : loads) {
      const Member* member = group_.find(read->id);
      if (member == nullptr) continue;
      if (!member->value.defined() || substitute(read, values_)->args != member->index) return {};
    }
    return replace_loads(substitute(tensor_.body[0], values_), [&](const Expr& read) {
      const Member* member = group_.find(read->id);
      return member == nullptr ? read : member->value;
    });
  }

  Compilation& compilation_;
  VarAllocator spare_;
  const Group& group_;
  int id_;
  const Definition& tensor_;
  Exprs values_;
  Expr condition_;
  Exprs reduce_axes_;
};

}  // namespace

std::optional<Group> attach(Compilation& compilation, const Group& group, int id) {
  // Further loops may share ids with one another, since none lies within another.
  VarAllocator spare(group.kernel.axes);
  if (!group.kernel.loops.empty()) spare.avoid(group.kernel.loops[0].reduce_axes);
  const Definition& tensor = compilation.graph[id];
  if (std::ssize(tensor.shape) + std::ssize(tensor.extents) + plan::kSpareVars > spare.room()) return std::nullopt;
  return Attacher(compilation, group, id, spare).run();
}

}  // namespace kiln::compile
