#include <algorithm>

#include "base/error.h"
#include "compile/layout/invert_packing.h"
#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::Role;

struct Layout {
  int buffer = -1;
  Exprs strides;
  bool is_padded = false;
};

class Assigner {
 public:
  explicit Assigner(Compilation& compilation)
      : compilation_(compilation),
        graph_(compilation.graph),
        analysis_(compilation),
        layouts_(graph_.size()),
        plan_(compilation.plan) {
    for (const int id : graph_.inputs) plan_.inputs.push_back(layout_of(compilation_.owner_of(id)).buffer);
  }

  void add(plan::Kernel& kernel, std::vector<plan::Kernel>& list) {
    const Expr points = product(plan::extents_of(kernel.axes));
    if (points.is(0)) return;
    require_addressable(points, kernel.nodes.back());
    for (plan::Loop& loop : kernel.loops) {
      if (!is_sorting(kernel) && kernel.kind != plan::KernelKind::Attention)
        require_addressable(product(plan::extents_of(loop.reduce_axes)), kernel.nodes.back());
      for (Expr& term : loop.terms) term = lowered(term);
      lower(loop.stores);
    }
    lower(kernel.stores);
    list.push_back(std::move(kernel));
  }

  void finish() {
    for (const int id : graph_.outputs) plan_.outputs.push_back(layout_of(id).buffer);
    plan_.inverses = invert_packing(compilation_, analysis_);
    for (plan::Inverse& inverse : plan_.inverses) inverse.element = lowered(inverse.element);
    compilation_.level = Level::Buffers;
  }

 private:
  Role role_of(int id) const {
    if (graph_[id].kind == Kind::Input) return Role::Input;
    if (graph_[id].kind == Kind::Constant) return Role::Weight;
    if (analysis_.is_output[id]) return compilation_.info(id).cache ? Role::Cache : Role::Output;
    return analysis_.is_constant[id] ? Role::Prepared : Role::Scratch;
  }

  DType stored_dtype(int id, Role role) const {
    const Definition& tensor = graph_[id];
    const bool is_half = is_float(tensor.dtype) && bits_of(tensor.dtype) == 16;
    const bool stays_wide =
        compilation_.size(id) <= compilation_.threshold(compilation_.profile().layout.most_widened_halves);
    return role == Role::Scratch && is_half && stays_wide ? DType::Float32 : tensor.dtype;
  }

  const Layout& layout_of(int id) {
    Layout& layout = layouts_[id];
    if (layout.buffer >= 0) return layout;
    const Definition& tensor = graph_[id];
    const Role role = role_of(id);
    const bool is_dense = role != Role::Scratch && role != Role::Prepared;
    const int inner = is_dense ? -1 : compilation_.info(id).inner;
    const std::optional<plan::Cache>& cache = compilation_.info(id).cache;
    layout.strides.assign(tensor.shape.size(), 1);
    layout.is_padded = inner >= 0;
    // Padding the contiguous axis lets every channel count use whole vectors, and gives each thread whole words.
    Expr stride = inner < 0 ? Expr(1) : padded(tensor.shape[inner]);
    for (int axis = static_cast<int>(tensor.shape.size()) - 1; axis >= 0; --axis) {
      if (axis == inner) continue;
      layout.strides[axis] = stride;
      stride = stride * (cache && axis == tensor.axis ? cache->steps * plan::Cache::kStep : tensor.shape[axis]);
    }
    if (!cache) require_addressable(stride, compilation_.name(tensor.origin));
    const DType dtype = stored_dtype(id, role);
    layout.buffer = static_cast<int>(plan_.buffers.size());
    plan_.buffers.push_back(
        {role, dtype, compilation_.name(tensor.origin), plan::bytes_for(dtype, stride), tensor.data});
    if (cache) plan_.caches.emplace_back(*cache).buffer = layout.buffer;
    return layout;
  }

  static Expr padded(const Expr& extent) { return extent.is(2) ? extent : ceil_div(extent, 4) * 4; }

  void require_addressable(const Expr& count, const std::string& name) {
    require(graph_.symbols.decide(count <= INT32_MAX), name, ": expected at most ", INT32_MAX, " elements, got ",
            graph_.symbols.hint(count));
  }

  // The load of a buffer that stands for this load of a tensor.
  Expr place_of(const Expr& read) {
    const Alias& alias = compilation_.info(read->id).alias;
    const Layout& layout = layout_of(compilation_.owner_of(read->id));
    Expr position =
        alias.tensor < 0 || alias.offset.is(0) ? 0 : alias.offset * layout.strides[graph_[alias.tensor].axis];
    for (size_t axis = 0; axis < layout.strides.size(); ++axis)
      position = position + read.arg(axis) * layout.strides[axis];
    return load(layout.buffer, plan_.buffers[layout.buffer].dtype, {position});
  }

  Expr lowered(const Expr& value) {
    return replace_loads(value, [&](const Expr& read) { return cast(read.type(), place_of(read)); });
  }

  int padded_var(const Expr& target) {
    const Alias& alias = compilation_.info(target->id).alias;
    const int owner = compilation_.owner_of(target->id);
    const int inner = compilation_.info(owner).inner;
    if (!layout_of(owner).is_padded || target.arg(inner).op() != Op::Var) return -1;
    const bool is_offset = alias.tensor >= 0 && graph_[owner].kind == Kind::Concat && graph_[owner].axis == inner;
    if (is_offset && !(alias.offset % 4).is(0)) return -1;
    const Expr& position = target.arg(inner);
    const Expr end = position.arg(0) + (is_offset ? alias.offset : 0);
    const auto is_alone = std::count_if(target->args.begin(), target->args.end(),
                                        [&](const Expr& other) { return uses_var(other, position->id); }) == 1;
    return is_alone && end == graph_[owner].shape[inner] && !end.is(2) ? position->id : -1;
  }

  void lower(std::vector<plan::Store>& stores) {
    for (plan::Store& store : stores) {
      store.padded_var = padded_var(store.target);
      const int id = store.target->id;
      store.is_sole_writer = compilation_.info(id).alias.tensor < 0 && graph_[id].kind != Kind::Scatter;
      Exprs index;
      for (const Expr& position : store.target->args) index.push_back(lowered(position));
      store.target = place_of(rebuild(store.target, std::move(index)));
      store.value = cast(store.target.type(), lowered(store.value));
      store.condition = lowered(store.condition);
    }
  }

  Compilation& compilation_;
  graph::Graph& graph_;
  UseAnalysis analysis_;
  std::vector<Layout> layouts_;
  plan::Plan& plan_;
};

}  // namespace

Task<> assign_buffers(Compilation& compilation) {
  Assigner assigner(compilation);
  for (std::vector<plan::Kernel>* list : {&compilation.plan.load_kernels, &compilation.plan.kernels}) {
    for (plan::Kernel& kernel : std::exchange(*list, {})) {
      co_await Yield();
      assigner.add(kernel, *list);
    }
  }
  co_await Yield();
  assigner.finish();
}

}  // namespace kiln::compile
