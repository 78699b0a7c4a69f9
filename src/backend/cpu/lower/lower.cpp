// Chooses a routine for each kernel, and deals its Vars out to that routine's levels.
#include "backend/cpu/lower/lower.h"

#include <algorithm>

#include "backend/cpu/lower/operands.h"
#include "ir/plan/visible_keys.h"
#include "ir/plan/work.h"

namespace kiln::cpu {
namespace {

using plan::Kernel;
using plan::KernelKind;

// A longer reduction across vectors has its steps as the rows of a tile, and is summed in pairs.
constexpr int64_t kMostStepsInTurn = 64;
constexpr int64_t kMostWindowTaps = 128;
constexpr int64_t kMostSingleTaps = 256;
// Rows that are shorter cost more to start than to run.
constexpr int64_t kShortRow = 16;
// Keeps a tile's rows in the cache where its columns are far apart in memory.
constexpr int kTransposingColumns = 64;

int64_t points_of(std::span<const Expr> vars) { return product(plan::extents_of(vars)).integer().value_or(INT64_MAX); }

Exprs but_last(const Exprs& vars, size_t count = 1) {
  return {vars.begin(), vars.end() - std::min(count, vars.size())};
}
Exprs last(const Exprs& vars, size_t count = 1) { return {vars.end() - std::min(count, vars.size()), vars.end()}; }

Exprs positions_in(const Kernel& kernel) {
  Exprs positions;
  for (const Expr& read : loads_in(values_of(kernel))) positions.push_back(read.arg(0));
  for (const plan::Store* store : stores_of(kernel)) positions.push_back(store->target.arg(0));
  return positions;
}

// How many of the last Vars all the positions run through as if they were one.
size_t joined_vars(const Exprs& vars, const Exprs& positions) {
  const auto joins = [&](size_t count) {
    return std::ranges::all_of(positions,
                               [&](const Expr& at) { return stride_along(at, last(vars, count)).defined(); });
  };
  size_t count = 1;
  while (count < vars.size() && joins(count + 1)) ++count;
  return count;
}

// Reorders all but the last, so that as many as can be are joined.
Exprs in_memory_order(Exprs vars, const Exprs& positions) {
  for (size_t other = 0, joined = joined_vars(vars, positions); other + joined + 1 < vars.size(); ++other) {
    Exprs moved = vars;
    std::swap(moved[other], moved[vars.size() - joined - 1]);
    if (joined_vars(moved, positions) > joined) return in_memory_order(std::move(moved), positions);
  }
  return vars;
}

class Lowering {
 public:
  explicit Lowering(const Kernel& kernel) : kernel_(kernel), header_(builder_.header()) {}

  backend::CompiledKernel run(int threads) {
    switch (kernel_.kind) {
      case KernelKind::Gemm:
      case KernelKind::Gemv:
        if (!product_sum() && !byte_product()) tiles();
        break;
      case KernelKind::Attention: attention(); break;
      case KernelKind::Sort:
      case KernelKind::Suppress: sort(); break;
      default:
        if (!window()) tiles();
    }
    // Which places a scatter writes is not known, so no two threads may run one.
    const auto scatters = [](const plan::Store* store) { return store->reducer || store->target.arg(0)->has_load; };
    backend::CompiledKernel compiled = builder_.finish(std::ranges::any_of(stores_of(kernel_), scatters) ? 1 : threads);
    compiled.work = plan::work_of(kernel_);
    return compiled;
  }

 private:
  void begin(Routine routine, Levels levels) {
    levels_ = std::move(levels);
    header_.routine = routine;
    header_.outers = builder_.count(levels_.outers);
    header_.rows = builder_.count(levels_.rows);
    header_.columns = builder_.count(levels_.columns);
  }

  Block storing(const std::vector<plan::Store>& stores, Span points) {
    for (const plan::Store& store : stores) builder_.store(store, points);
    return builder_.close();
  }

  void finish_sums() {
    builder_.open(levels_);
    builder_.give(kernel_.loops[0].result, kResult, kTile);
    if (kernel_.kind == KernelKind::Attention) {
      builder_.give(plan::attention_total(), kTotal, kRows);
      builder_.give(plan::attention_peak(), kPeak, kRows);
    }
    header_.finish = storing(kernel_.stores, kTile);
  }

  void tiles() {
    const Exprs& axes = kernel_.axes;
    const Exprs positions = positions_in(kernel_);
    const bool has_loops = !kernel_.loops.empty();
    const size_t columns = joined_vars(axes, positions);
    Span points = kTile;
    if (has_loops && (kernel_.along_reduction || kernel_.kind == KernelKind::Scan || axes.empty())) {
      points = kRows;
      begin(Routine::Tiles, {.rows = axes});
    } else if (has_loops && points_of(kernel_.loops[0].reduce_axes) > kMostStepsInTurn) {
      points = kColumns;
      begin(Routine::Tiles, {.columns = last(axes, columns), .outers = but_last(axes, columns)});
      header_.widest = kTileElements / 4;
    } else {
      begin(Routine::Tiles, {.rows = but_last(axes, columns), .columns = last(axes, columns)});
      const auto is_across = [&](const Expr& at) {
        const Expr stride = stride_along(at, levels_.columns);
        return stride.defined() && !(stride < kShortRow).is(1);
      };
      if (!levels_.rows.empty() && std::ranges::any_of(positions, is_across)) header_.widest = kTransposingColumns;
    }
    for (const plan::Loop& loop : kernel_.loops) add_loop(loop, points, positions);
    builder_.open(levels_);
    header_.finish = storing(kernel_.stores, points);
  }

  // The steps take whichever side of a tile the kernel's points leave free.
  void add_loop(const plan::Loop& planned, Span points, const Exprs& positions) {
    Levels levels = levels_;
    Loop loop;
    if (points == kRows) {
      const Exprs steps = in_memory_order(planned.reduce_axes, positions);
      size_t columns = joined_vars(steps, positions);
      while (columns < steps.size() && points_of(last(steps, columns)) < kShortRow) ++columns;
      levels.columns = last(steps, columns);
      levels.steps = but_last(steps, columns);
      loop.columns = builder_.count(levels.columns);
    } else if (points == kColumns) {
      levels.rows = planned.reduce_axes;
      loop.rows = builder_.count(levels.rows);
    } else {
      levels.steps = planned.reduce_axes;
    }
    loop.steps = builder_.count(levels.steps);
    if (!planned.result.defined()) {
      builder_.open(levels);
      loop.turn = storing(planned.stores, kTile);
      builder_.loops().push_back(loop);
      return;
    }

    const Reducer reducer = planned.reducer.value_or(Reducer::Sum);
    const Type type = planned.result.type();
    const bool is_scan = kernel_.kind == KernelKind::Scan;
    // Tiles are few next to terms, so their sums can be added up in float64.
    const Type wide = type == Type::F32 && reducer == Reducer::Sum && points != kTile && !is_scan ? Type::F64 : type;
    builder_.open(levels);
    const Register total = builder_.accumulator(identity_of(reducer, wide), points);
    loop.start = builder_.close();
    builder_.open(levels);
    Register term =
        builder_.value(cast(type, planned.terms.size() == 2 ? planned.terms[0] * planned.terms[1] : planned.terms[0]));
    if (is_scan) {
      builder_.bind(planned.result, builder_.scan(term, reducer, type, total), type);
    } else {
      if (points != kTile) term = builder_.convert(builder_.fold(term, reducer, type, points), type, wide);
      builder_.accumulate(total, reducer, term, wide);
      builder_.bind(planned.result, total, wide);
    }
    loop.turn = storing(planned.stores, kTile);
    builder_.loops().push_back(loop);
  }

  // Depthwise convolutions and pools.
  bool window() {
    if (kernel_.kind != KernelKind::Rows || kernel_.along_reduction || kernel_.loops.size() != 1 ||
        kernel_.axes.empty())
      return false;
    const plan::Loop& loop = kernel_.loops[0];
    const bool is_sum = loop.reducer == Reducer::Sum;
    const int64_t taps = points_of(loop.reduce_axes);
    if ((!is_sum && loop.reducer != Reducer::Max) || taps > kMostWindowTaps || taps == 0) return false;
    if (loop.result.type() != Type::F32) return false;
    const Levels levels{.rows = but_last(kernel_.axes), .columns = last(kernel_.axes), .steps = loop.reduce_axes};
    const Expr& term = loop.terms[0];
    const auto varies = [&](const Expr& axis) { return depends_on(term.arg(1), axis); };
    const bool has_weights = is_sum && term.op() == Op::Mul && std::ranges::none_of(levels.rows, varies);
    const std::optional<Operand> image = operand_in_place(builder_, levels, has_weights ? term.arg(0) : term);
    if (!image) return false;

    begin(Routine::Window, {.rows = levels.rows, .columns = levels.columns});
    header_.left = *image;
    header_.taps = builder_.count(loop.reduce_axes);
    header_.takes_maximum = is_sum ? 0 : 1;
    const Expr weight = has_weights ? term.arg(1) : cast(Type::F32, 1);
    if (is_sum)
      header_.weights.block = builder_.formula({.rows = loop.reduce_axes, .columns = levels.columns}, weight, kTile);
    finish_sums();
    return true;
  }

  Levels tiled_levels() const {
    const Exprs before_columns = but_last(kernel_.axes, kernel_.column_axes);
    const Exprs columns = last(kernel_.axes, kernel_.column_axes);
    Levels levels{last(before_columns, kernel_.row_axes), last(columns), but_last(before_columns, kernel_.row_axes)};
    for (const Expr& axis : but_last(columns)) levels.outers.push_back(axis);
    return levels;
  }

  bool product_sum() {
    const plan::Loop& loop = kernel_.loops[0];
    if (loop.result.type() != Type::F32) return false;
    begin(Routine::Product, tiled_levels());
    Levels left{levels_.rows, last(loop.reduce_axes), levels_.outers, but_last(loop.reduce_axes)};
    std::optional<Operand> in_place = operand_in_place(builder_, left, loop.terms[0]);
    // The channels of an image in planes are not contiguous, so each counts as a tap.
    if (!in_place && points_of(loop.reduce_axes) <= kMostSingleTaps) {
      const Levels single{left.rows, {}, left.outers, loop.reduce_axes};
      in_place = operand_in_place(builder_, single, loop.terms[0]);
      if (in_place) left = single;
    }
    header_.left = in_place ? *in_place : operand_of(builder_, left, loop.terms[0]);
    header_.taps = builder_.count(left.steps);
    header_.depth = builder_.count(left.columns);
    header_.weights = weights_of(builder_, {loop.reduce_axes, levels_.columns, levels_.outers}, loop.terms[1]);
    finish_sums();
    return true;
  }

  bool byte_product() {
    const plan::Loop& loop = kernel_.loops[0];
    const std::optional<Quantised> left = as_quantised(loop.terms[0], loop.reduce_axes);
    const std::optional<Quantised> right = as_quantised(loop.terms[1], loop.reduce_axes);
    if (!left || !right || !left->has_zero_code() || !right->has_zero_code()) return false;
    begin(Routine::ByteProduct, tiled_levels());
    const Exprs taps = but_last(loop.reduce_axes);
    const Exprs depth = last(loop.reduce_axes);
    header_.taps = builder_.count(taps);
    header_.depth = builder_.count(depth);
    header_.left = byte_operand_of(builder_, {levels_.rows, depth, levels_.outers, taps}, *left);
    header_.weights = byte_weights_of(builder_, {depth, levels_.columns, levels_.outers, taps}, right->as_signed());
    finish_sums();
    return true;
  }

  void attention() {
    const plan::Loop& loop = kernel_.loops[0];
    const Exprs keys{loop.reduce_axes[0]};
    const Exprs head{loop.reduce_axes[1]};
    begin(Routine::Attention, tiled_levels());
    const Exprs& outers = levels_.outers;
    header_.taps = builder_.count(keys);
    header_.depth = builder_.count(head);
    header_.left = operand_of(builder_, {levels_.rows, head, outers}, loop.terms[plan::kQuery]);
    header_.keys = operand_of(builder_, {keys, head, outers}, loop.terms[plan::kKey]);
    header_.values = operand_of(builder_, {keys, levels_.columns, outers}, loop.terms[plan::kValue]);

    builder_.open({levels_.rows, keys, outers});
    builder_.give(plan::attention_score(keys[0]), kScore, kTile);
    builder_.loops().push_back({.turn = builder_.close(builder_.value(loop.terms[plan::kLogit], kTile))});
    const plan::VisibleKeys visible = plan::visible_keys(loop);
    builder_.loops().push_back({.start = builder_.formula(levels_, visible.first, kRows),
                                .turn = builder_.formula(levels_, visible.last, kRows)});
    finish_sums();
  }

  void sort() {
    const plan::Loop& loop = kernel_.loops[0];
    const bool suppresses = kernel_.kind == KernelKind::Suppress;
    begin(suppresses ? Routine::Suppress : Routine::Sort, {.rows = kernel_.axes, .columns = {loop.reduce_axes[1]}});
    const Expr& key = loop.terms[0];
    header_.depth = builder_.uniform(sorted_count(kernel_));
    header_.has_wide_keys = is_wide(key.type()) ? 1 : 0;
    header_.left.block = builder_.formula(
        levels_, suppresses ? select(loop.terms[1], key, identity_of(Reducer::Min, key.type())) : key, kTile);
    if (suppresses) {
      builder_.open({.outers = kernel_.axes});
      Exprs positions(kMaxVars);
      for (const int axis : {1, 2}) {
        const Expr given = plan::loop_result(axis, DType::Int32, {});
        builder_.give(given, axis == 1 ? kTotal : kPeak, axis == 1 ? kRows : kColumns);
        if (loop.reduce_axes[axis].op() == Op::Var) positions[loop.reduce_axes[axis]->id] = cast(Type::Index, given);
      }
      header_.keys.block = builder_.close(builder_.value(substitute(loop.terms[2], positions), kTile));
    }
    builder_.open({.rows = kernel_.axes, .columns = {loop.reduce_axes[0]}});
    builder_.give(loop.result, kResult, kTile);
    header_.finish = storing(loop.stores, kTile);
  }

  const Kernel& kernel_;
  Builder builder_;
  Header& header_;
  Levels levels_;
};

}  // namespace

const backend::CodeGenerator kGenerator{
    .generate = [](const plan::Plan& /*plan*/, std::span<const Kernel> kernels,
                   int threads) { return Lowering(kernels[0]).run(threads); },
    .copy_rows = [] { return encode({.header = {.routine = Routine::CopyRows}}); },
};

}  // namespace kiln::cpu
