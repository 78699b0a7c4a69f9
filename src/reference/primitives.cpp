#include "reference/primitives.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"

namespace kiln::reference {
namespace {

using graph::Definition;
using graph::Kind;
using Scalars = std::vector<Scalar>;

constexpr int kMaxLanes = 128;
/// Strips this long are worth more than the order in which memory is read.
constexpr int64_t kLongStrip = 64;

/// Applies a reducer. Reals are combined in double precision.
class Combiner {
 public:
  Combiner(Reducer reducer, Type type) : sums_reals_(reducer == Reducer::Sum && is_real(type)) {
    const Type wide = is_real(type) ? Type::F64 : type;
    identity_ = identity_of(reducer, wide)->value;
    const DType dtype = wide == Type::F64    ? DType::Float64
                        : wide == Type::Bool ? DType::Bool
                        : wide == Type::I32  ? DType::Int32
                        : wide == Type::U32  ? DType::Uint32
                        : wide == Type::U64  ? DType::Uint64
                                             : DType::Int64;
    operation_ = combine(reducer, load(0, dtype, {}), load(1, dtype, {}));
  }

  Scalar identity() const { return identity_; }
  Scalar operator()(Scalar a, Scalar b) const {
    return sums_reals_ ? Scalar{.real = a.real + b.real} : apply(*operation_.node(), a, b);
  }

 private:
  bool sums_reals_;
  Scalar identity_{};
  Expr operation_;
};

/// The points of a strip, as positions in the tensor being defined.
struct Positions {
  int64_t first = 0;
  int64_t stride = 0;
  int lanes = 0;

  int64_t operator[](int lane) const { return first + lane * stride; }
};

class Computation {
 public:
  Computation(const Definition& definition, const Arrays& arrays, std::span<const int64_t> symbols)
      : definition_(definition),
        arrays_(arrays),
        symbols_(symbols),
        dims_(sizes_of(definition.shape, symbols)),
        count_(count_of(dims_)) {}

  int64_t count() const { return count_; }

  void map(FunctionRef<void(int64_t position, Scalar value)> write) const {
    sweep({definition_.body[0]}, dims_, [&](const StripEvaluator& evaluator, Positions at) {
      const StripEvaluator::Strip values = evaluator.result(0);
      for (int lane = 0; lane < at.lanes; ++lane) write(at[lane], values[lane]);
    });
  }

  Scalars reduce() const {
    const Combiner combiner(*definition_.reducer, definition_.body[0].type());
    Scalars totals(count_, combiner.identity());
    if (count_of(sizes_of(definition_.extents, symbols_)) == 0) {
      // The identity of the narrow type, not that of the type that it is computed in.
      if (is_integer(definition_.dtype) && bits_of(definition_.dtype) < 32) saturate(totals);
      return totals;
    }
    sweep(definition_.body, with_steps(dims_), [&](const StripEvaluator& evaluator, Positions at) {
      const StripEvaluator::Strip terms = evaluator.result(0);
      for (int lane = 0; lane < at.lanes; ++lane) totals[at[lane]] = combiner(totals[at[lane]], terms[lane]);
    });
    return totals;
  }

  Scalars scan() const {
    const Combiner combiner(*definition_.reducer, definition_.body[0].type());
    const int64_t stride = count_of({dims_.begin() + definition_.axis + 1, dims_.end()});
    Scalars values = mapped();
    for (int64_t i = 0; i < count_; ++i) {
      if (i / stride % dims_[definition_.axis] != 0) values[i] = combiner(values[i - stride], values[i]);
    }
    return values;
  }

  Scalars scatter() const {
    const Array& base = arrays_.at(definition_.operands[0]);
    Scalars values(count_);
    for (int64_t i = 0; i < count_; ++i) values[i] = read_element(base.dtype, base.data, i);
    const Combiner combiner(definition_.reducer.value_or(Reducer::Max), definition_.body[0].type());
    const auto update = [&](const StripEvaluator& evaluator, Positions at) {
      for (int lane = 0; lane < at.lanes; ++lane) {
        const std::optional<int64_t> target = target_of(evaluator, lane);
        const Scalar value = evaluator.result(0)[lane];
        if (target) values[*target] = definition_.reducer ? combiner(values[*target], value) : value;
      }
    };
    // In row-major order, so that the last of several updates wins.
    const Ints extents = with_steps(Ints(dims_.size(), 1));
    sweep(definition_.body, extents, update, std::max(static_cast<int>(extents.size()) - 1, 0));
    return values;
  }

  /// A Suppress too.
  Scalars sort() const {
    const Type type = definition_.body[0].type();
    const auto is_less = [&](Scalar a, Scalar b) {
      if (is_real(type)) return !std::isnan(a.real) && (std::isnan(b.real) || a.real < b.real);
      return type == Type::U64 ? static_cast<uint64_t>(a.integer) < static_cast<uint64_t>(b.integer)
                               : a.integer < b.integer;
    };
    Definition row_major{.shape = definition_.shape};
    row_major.shape.back() = definition_.extents[0];
    Exprs index = graph::vars_over(row_major.shape);
    index.push_back(index.back());
    row_major.body = {substitute(definition_.body[0], index)};
    const Computation keying(row_major, arrays_, symbols_);
    const Scalars keys = keying.mapped();
    Scalars values(count_);
    Ints order(keying.dims_.back());
    for (int64_t row = 0; row < count_ / dims_.back(); ++row) {
      const Scalar* key = keys.data() + row * std::ssize(order);
      std::iota(order.begin(), order.end(), 0);
      std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        if (is_less(key[a], key[b])) return !definition_.descending;
        return is_less(key[b], key[a]) ? definition_.descending : a < b;
      });
      const Ints listed = definition_.kind == Kind::Sort ? order : kept_of(row, order);
      for (int64_t i = 0; i < std::min<int64_t>(dims_.back(), std::ssize(listed)); ++i)
        values[row * dims_.back() + i].integer = listed[i];
    }
    return values;
  }

 private:
  /// Their count comes first.
  Ints kept_of(int64_t row, const Ints& order) const {
    const int rank = static_cast<int>(dims_.size());
    StripEvaluator evaluator(std::span(definition_.body).subspan(1), rank + 1, 1, arrays_, symbols_);
    for (int axis = rank - 2; axis >= 0; row /= dims_[axis--]) evaluator.set(axis, row % dims_[axis]);
    const auto holds = [&](int root, int64_t earlier) {
      evaluator.set(rank + 1, earlier);
      evaluator.run(1);
      return evaluator.result(root)[0].integer != 0;
    };
    Ints kept{0};
    for (const int64_t position : order) {
      if (std::ssize(kept) == dims_.back() - std::ssize(order)) break;
      evaluator.set(rank, position);
      if (holds(0, 0) && std::none_of(kept.begin() + 1, kept.end(), [&](int64_t earlier) { return holds(1, earlier); }))
        kept.push_back(position);
    }
    kept[0] = std::ssize(kept) - 1;
    return kept;
  }

  /// Visits every point within `extents`, a strip along `strip_var` at a time, or along a long axis if none is given.
  void sweep(const Exprs& roots, Ints extents, FunctionRef<void(const StripEvaluator&, Positions)> visit,
             int strip_var = -1) const {
    if (count_of(extents) == 0) return;
    if (extents.empty()) extents = {1};
    const int vars = static_cast<int>(extents.size());
    if (strip_var < 0) strip_var = long_axis(extents);
    Ints strides(vars);
    int64_t stride = 1;
    for (int axis = static_cast<int>(dims_.size()) - 1; axis >= 0; stride *= dims_[axis--]) strides[axis] = stride;

    const int max_lanes = static_cast<int>(std::min<int64_t>(extents[strip_var], kMaxLanes));
    StripEvaluator evaluator(roots, strip_var, max_lanes, arrays_, symbols_);
    Ints point(vars);
    for (int var = 0; var >= 0;) {
      const int lanes = static_cast<int>(std::min<int64_t>(max_lanes, extents[strip_var] - point[strip_var]));
      evaluator.run(lanes);
      visit(evaluator,
            {std::inner_product(point.begin(), point.end(), strides.begin(), int64_t{0}), strides[strip_var], lanes});
      for (var = vars - 1; var >= 0; --var) {
        point[var] += var == strip_var ? max_lanes : 1;
        if (point[var] >= extents[var]) point[var] = 0;
        evaluator.set(var, point[var]);
        if (point[var] != 0) break;
      }
    }
  }

  static int long_axis(const Ints& extents) {
    int best = 0;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (extents[axis] >= std::min(extents[best], kLongStrip)) best = axis;
    }
    return best;
  }

  Ints with_steps(Ints extents) const {
    for (const int64_t extent : sizes_of(definition_.extents, symbols_)) extents.push_back(extent);
    return extents;
  }

  Scalars mapped() const {
    Scalars values(count_);
    map([&](int64_t position, Scalar value) { values[position] = value; });
    return values;
  }

  std::optional<int64_t> target_of(const StripEvaluator& evaluator, int lane) const {
    int64_t position = 0;
    for (int axis = 0; axis < std::ssize(dims_); ++axis) {
      const int64_t index = evaluator.result(1 + axis)[lane].integer;
      if (index < 0 || index >= dims_[axis]) return std::nullopt;
      position = position * dims_[axis] + index;
    }
    return position;
  }

  void saturate(Scalars& values) const {
    const Range range = load(0, definition_.dtype, {})->range;
    for (Scalar& value : values) value.integer = std::clamp(value.integer, range.min, range.max);
  }

  const Definition& definition_;
  const Arrays& arrays_;
  std::span<const int64_t> symbols_;
  Ints dims_;
  int64_t count_;
};

}  // namespace

Ints sizes_of(const graph::Shape& shape, std::span<const int64_t> symbols) {
  Ints sizes;
  for (const Expr& size : shape) sizes.push_back(evaluate(size, symbols).integer);
  return sizes;
}

int64_t count_of(const Ints& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) {
    require(dim >= 0 && !__builtin_mul_overflow(count, dim, &count), "no tensor can have the shape ", dims);
  }
  return count;
}

Bytes compute(const Definition& definition, DType stored, const Arrays& arrays, std::span<const int64_t> symbols) {
  const Computation computation(definition, arrays, symbols);
  Bytes bytes(byte_size(stored, computation.count()));
  if (bytes.empty()) return bytes;
  const auto write = [&](int64_t position, Scalar value) { write_element(stored, bytes.data(), position, value); };
  Scalars values;
  switch (definition.kind) {
    case Kind::Map: computation.map(write); break;
    case Kind::Reduce: values = computation.reduce(); break;
    case Kind::Scan: values = computation.scan(); break;
    case Kind::Scatter: values = computation.scatter(); break;
    case Kind::Sort:
    case Kind::Suppress: values = computation.sort(); break;
    default: bug("the reference evaluator was given no primitive");
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) write(i, values[i]);
  return bytes;
}

Bytes concatenate(const Definition& definition, DType stored, const Arrays& arrays, std::span<const int64_t> symbols) {
  const Ints dims = sizes_of(definition.shape, symbols);
  Bytes bytes(byte_size(stored, count_of(dims)));
  const int64_t rows = count_of({dims.begin(), dims.begin() + definition.axis});
  int64_t position = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (const int operand : definition.operands) {
      const Array& part = arrays.at(operand);
      const int64_t length = count_of(part.dims) / rows;
      for (int64_t i = row * length; i < (row + 1) * length; ++i) {
        write_element(stored, bytes.data(), position++, read_element(part.dtype, part.data, i));
      }
    }
  }
  return bytes;
}

}  // namespace kiln::reference
