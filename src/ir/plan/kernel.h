#pragma once

#include <memory>

#include "base/function_ref.h"
#include "device/tile.h"
#include "ir/expr/symbols.h"
#include "ir/expr/var_allocator.h"

// In a plan's kernel, a Load's id is a buffer and its one argument an element's position. Until buffers are assigned,
// loads name tensors as they do in a graph.
namespace kiln::plan {

enum class KernelKind : uint8_t {
  Elementwise,  // `stores` at each point of `axes`; any loops run first, and find statistics of a whole tensor
  Rows,         // for each point of `axes`, the loops in turn, then `stores`
  Gemm,         // one loop of two terms, whose product is summed
  Gemv,         // likewise for a row or two; any further loops find statistics of the row, which it may use
  Attention,    // one loop over keys and head size, with the terms of AttentionTerm
  Scan,         // one loop, whose stores see the running result
  Sort,         // one loop over place and position, whose stores see the position of each of the least integer keys
  Suppress,     // likewise, with the further terms and reduce axis of Graph::suppress
  Recurrence,   // the first loop counts steps, from its first term to below its second; each runs the others in turn
};

/// What loop number `loop` gives at a point of the kernel's axes.
inline Expr loop_result(int loop, DType dtype, Exprs point) {
  return make_read(Op::LoopResult, loop, dtype, std::move(point));
}

/// A logit is a formula of attention_score. The loop's result is the values' sum, weighted by exp(logit - peak), and
/// `total` is the sum of those weights.
enum AttentionTerm : uint8_t { kQuery, kKey, kValue, kLogit };
inline Expr attention_peak() { return make_read(Op::AttentionPeak, 0, DType::Float32, {}); }
inline Expr attention_total() { return make_read(Op::AttentionTotal, 0, DType::Float32, {}); }
inline Expr attention_score(const Expr& key) { return make_read(Op::AttentionScore, 0, DType::Float32, {key}); }

struct Store {
  /// A Load of the place to write.
  Expr target;
  Expr value;
  Expr condition = true;
  /// Combines the value with what is there, atomically.
  std::optional<Reducer> reducer;
  /// True where several threads may write one element.
  bool may_collide = false;
  /// The Var along which the buffer is padded, so that a vector may run past the last element.
  int padded_var = -1;
  /// False where other kernels write other parts of the buffer.
  bool is_sole_writer = true;

  bool operator==(const Store&) const = default;
};

/// A loop over `reduce_axes` that either reduces its terms to `result` or only stores.
struct Loop {
  Exprs reduce_axes;
  std::optional<Reducer> reducer;
  Exprs terms;
  Expr result;
  std::vector<Store> stores;
  /// In a Recurrence: at each point of these it sums its two terms' product, if it has any, and then stores.
  Exprs axes;
  /// There, whether the second term is the same at each step, and each thread keeps its first stretch in registers.
  bool holds_weights = false;

  bool operator==(const Loop&) const = default;
};

/// How an kernel without a tile is spread over threads.
struct ThreadMapping {
  int threads = 1;
  /// The threads that share one row.
  int lanes = 1;
  /// Elements in a vector. It lies along the last reduce axis if the kernel is `along_reduction`, else along the last
  /// axis.
  int width = 1;
  /// Neighbouring outputs of one thread along the last axis but one; their windows share loads.
  int outputs = 1;
  /// The most steps to unroll.
  int taps = 1;
  /// The keys that a Sort or a Suppress holds in workgroup memory: a power of two.
  int slots = 0;
  /// Whether the counts of the other loops are hidden from the driver, which might unroll them too.
  bool is_rolled = false;
  /// One thread does everything, for updates that cannot be atomic.
  bool serial = false;
  /// Whether threads that share a result exchange values within their subgroups. It holds for a tile too.
  bool uses_subgroups = false;
  /// By Var id, the neighbouring points that one thread of an Elementwise kernel computes, since they share most work.
  std::vector<int> patch;

  bool operator==(const ThreadMapping&) const = default;
};

struct Tunable;

struct Kernel {
  KernelKind kind = KernelKind::Elementwise;
  /// Vars, outermost first. With a tile: batch axes, then `row_axes` of M, then `column_axes` of N.
  Exprs axes;
  int row_axes = 0;
  int column_axes = 0;
  /// Whether memory is contiguous along the last reduce axis, not the last axis.
  bool along_reduction = false;
  /// Whether the model multiplies float16 here, so that the factors may be rounded to it.
  bool has_half_factors = false;
  /// Above 1, axes[0] says which of that many interleaved parts of the reduction a workgroup takes.
  int splits = 1;
  std::vector<Loop> loops;
  std::vector<Store> stores;
  Tile tile;
  ThreadMapping mapping;
  /// Neighbouring kernels with one counter are the body of a loop, and run in turn at each of its steps.
  Counter repeat;
  /// Whether it runs in one dispatch with the kernel before it, beside that one's workgroups.
  bool joins_previous = false;
  /// The model's nodes that were fused into it, as "Conv stem/conv1".
  std::vector<std::string> nodes;
  /// Null unless it could have another schedule.
  std::shared_ptr<const Tunable> tunable;

  bool operator==(const Kernel&) const = default;
};

/// The ids that fusion leaves free, for the passes after it and for back ends.
constexpr int kSpareVars = 16;

/// For Vars that are none of a kernel's.
VarAllocator spare_vars(const Kernel& kernel);

/// The kernels of each dispatch. Nearly always there is one.
std::vector<std::span<const Kernel>> dispatches_of(std::span<const Kernel> kernels);

/// "elementwise", "gemm" and so on.
std::string_view kind_of(const Kernel& kernel);

inline bool is_sorting(const Kernel& kernel) {
  return kernel.kind == KernelKind::Sort || kernel.kind == KernelKind::Suppress;
}
/// The most positions that such a kernel gives for a row.
Expr sorted_count(const Kernel& kernel);

/// The extents of these Vars.
Exprs extents_of(std::span<const Expr> vars);
/// Numbers their points in row-major order.
Expr dense_position(const Exprs& vars);

/// Every expression that a kernel evaluates. Targets count only with what their positions load.
Exprs values_of(const Kernel& kernel);
std::vector<const Store*> stores_of(const Kernel& kernel);
/// The buffers that it reads or writes, each once.
std::vector<int> buffers_of(const Kernel& kernel);

/// Replaces each of its terms, results, targets, values and conditions.
void transform(Kernel& kernel, FunctionRef<Expr(const Expr&)> replace);
/// Renumbers its loops' results, for a kernel in which `earlier` other loops come before them.
void shift_loop_results(Kernel& kernel, int earlier);

}  // namespace kiln::plan
