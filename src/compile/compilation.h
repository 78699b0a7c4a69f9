#pragma once

#include <unordered_map>

#include "device/profile.h"
#include "device/target.h"
#include "ir/expr/var_allocator.h"
#include "ir/graph/graph.h"
#include "ir/plan/plan.h"

namespace kiln::compile {

using graph::Definition;
using graph::Kind;

/// Where a tensor lies, if that is inside another's buffer: a part of a Concat, a Scatter's base, or a loop's result.
struct Alias {
  int tensor = -1;
  Expr offset;  // along that tensor's axis
};

/// What the passes know of a tensor beyond its definition.
struct TensorInfo {
  Alias alias;
  /// Of a Concat whose first part is an input that is in its place already.
  std::optional<plan::Cache> cache;
  /// A Map that was a Concat, and so reads each part only over that part's share of it.
  bool is_concat = false;
  /// A Map that is one of several projections, sliced from their joint product.
  bool is_sibling = false;
  /// A Map that copies weights into their contraction's order.
  bool is_packed = false;
  /// A product or an attention whose factors may be rounded to float16.
  bool has_half_factors = false;
  /// A product of 8-bit codes, whose weights are signed.
  bool has_byte_factors = false;
  /// Of a Map that is stored in every run, even if it is constant: by axis, the points that one thread computes.
  std::vector<int> patch;
  /// The axis that is contiguous in memory; the others keep their order. -1 until chosen, or if every axis is 1.
  int inner = -1;
  /// The origins of the maps that were inlined into it.
  std::vector<int> inlined;
  /// What `operands_of` gave for this body. Every pass asks, and few change it.
  Exprs analysed_body;
  std::vector<int> loaded;
};

/// What the passes have made of a graph so far.
enum class Level : uint8_t {
  Graph,    // only tensors
  Kernels,  // the plan has kernels, whose loads name tensors
  Buffers,  // the plan stands by itself
};

/// A graph being compiled. Passes redefine tensors in place and append new ones, so ids are not in order of use.
struct Compilation {
  graph::Graph& graph;
  Target target;
  /// Whether the outputs go to the caller, not to nodes that this graph lacks.
  bool is_last_segment = true;
  Level level = Level::Graph;
  plan::Plan plan;
  std::deque<TensorInfo> infos;

  const DeviceProfile& profile() const { return *target.profile; }
  TensorInfo& info(int id);
  /// The tensor in whose buffer this one lies: its Alias, or else itself.
  int owner_of(int id) { return info(id).alias.tensor < 0 ? id : info(id).alias.tensor; }
  /// The number of points, for the first run's sizes.
  double count(const Exprs& extents) const;
  double size(int id) const { return count(graph[id].shape); }
  /// Likewise of a loop, and 1 for none.
  double steps(const Counter& loop) const { return loop ? count({loop.steps}) : 1; }
  /// A size at which the compiler changes course, which tests can lower to reach both sides with small tensors.
  double threshold(double usual) const { return target.options.low_thresholds && usual != kUnlimited ? 4 : usual; }
  std::string name(int origin) const;
  void refuse(int id, std::string reason);

  /// Turns a tensor into a Map.
  void redefine(int id, Expr body);
  /// A new Map that equals a tensor.
  int copy_of(int id);
  /// Makes `value` a new Map over `vars`, and returns the load that takes its place.
  Expr extract(const Expr& value, const Exprs& vars, DType dtype, int origin);
};

/// The live tensors, each after its operands and otherwise in the model's order, and how they are used.
struct UseAnalysis {
  explicit UseAnalysis(Compilation& compilation);

  std::vector<int> order;
  // By tensor id:
  std::vector<std::vector<int>> operands;
  std::vector<int> consumers;  // a graph output counts as one
  std::vector<bool> is_output;
  std::vector<bool> is_constant;  // known at load: it depends on no input and no symbol
  /// Constant, and computed from integer or float8 weights, which would grow if it were stored.
  std::vector<bool> is_dequantised;
  /// The loop at each of whose steps it is computed, if any.
  std::vector<Counter> loops;

  /// Whether `value` loads only constants and uses no symbol.
  bool is_known_at_load(const Expr& value) const;
};

/// The Vars of a definition's axes, and of its reduce axes; a constant 0 stands for each of extent 1.
Exprs axes_of(const Definition& definition);
Exprs reduce_axes_of(const Definition& definition);
/// For Vars that are none of a definition's.
inline VarAllocator spare_vars(const Definition& definition) {
  return VarAllocator(definition.shape.size() + definition.extents.size());
}
/// Those of `vars` that `value` depends on.
Exprs vars_used(const Exprs& vars, const Expr& value);
/// All of a definition's Vars that `value` depends on.
Exprs vars_used(const Definition& definition, const Expr& value);

/// Whether a load in `reader` takes the element at the reader's own index from a tensor of the same shape.
bool is_pointwise(const graph::Graph& graph, const Definition& reader, const Expr& load);

/// Whether the kernel for this kind of tensor can go on to compute others from it.
inline bool has_epilogue(Kind kind) {
  return kind == Kind::Reduce || kind == Kind::Contract || kind == Kind::Attention;
}

/// How many tensors one formula may read. A binding is left for its result.
inline int most_tensors_in_formula(const Target& target) {
  return std::min(target.max_bindings, target.profile->fusion.most_formula_bindings) - 1;
}

/// Whether the tensors of a kernel that cannot be cut into parts are few enough, and none needs pages.
bool fits_bindings(Compilation& compilation, const plan::Kernel& kernel);

/// Whether products of 8-bit codes run on dot products of four bytes.
inline bool multiplies_bytes(const Target& target) {
  return target.profile->has_byte_products && (target.features.byte_dots || !target.profile->has_workgroups);
}

/// In a workgroup.
inline int most_threads(const Target& target) { return std::min(target.max_threads, target.profile->most_threads); }
/// For a kernel that has only so many workgroups.
inline int most_threads(const Target& target, double workgroups) {
  if (workgroups > target.profile->cores) return most_threads(target);
  return std::min(target.max_threads, target.profile->most_lone_threads);
}

/// The element type that holds a computed value unchanged.
DType dtype_for(Type type);

}  // namespace kiln::compile
