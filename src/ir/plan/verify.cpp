#include "ir/plan/verify.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "ir/expr/rewrite.h"
#include "ir/graph/verify.h"

namespace kiln::plan {
namespace {

using LoadCheck = FunctionRef<void(const Expr& load)>;

/// What a formula may use at one place in a kernel.
struct Scope {
  Exprs vars;
  Exprs results;
};

bool has_fitting_loops(const Kernel& kernel) {
  if (kernel.loops.empty()) return kernel.kind == KernelKind::Elementwise;
  const Loop& first = kernel.loops[0];
  const bool is_alone = kernel.loops.size() == 1;
  switch (kernel.kind) {
    case KernelKind::Gemm: return is_alone && first.terms.size() == 2;
    case KernelKind::Gemv:
    case KernelKind::Recurrence: return first.terms.size() == 2;
    case KernelKind::Attention: return is_alone && first.terms.size() == 4 && first.reduce_axes.size() == 2;
    case KernelKind::Scan: return is_alone && first.terms.size() == 1 && first.reduce_axes.size() == 1;
    case KernelKind::Sort: return is_alone && first.terms.size() == 1 && first.reduce_axes.size() == 2;
    case KernelKind::Suppress: return is_alone && first.terms.size() == 3 && first.reduce_axes.size() == 3;
    default:
      return std::ranges::all_of(kernel.loops,
                                 [](const Loop& loop) { return loop.terms.size() == (loop.reducer ? 1 : 0); });
  }
}

class KernelVerifier {
 public:
  KernelVerifier(const Kernel& kernel, LoadCheck check_load) : kernel_(kernel), check_load_(check_load) {}

  void run() const {
    require(has_fitting_loops(kernel_), "its loops do not fit its kind");
    require(kernel_.row_axes + kernel_.column_axes <= std::ssize(kernel_.axes), "it has too few axes for its tile");
    Scope scope = within({}, kernel_.axes);
    if (kernel_.kind == KernelKind::Recurrence) return check_recurrence(scope);
    // A Gemv's further loops run first.
    const size_t first = kernel_.kind == KernelKind::Gemv ? 1 : 0;
    for (size_t i = 0; i < kernel_.loops.size(); ++i) {
      const size_t position = (first + i) % kernel_.loops.size();
      const Loop& loop = kernel_.loops[position];
      check_loop(loop, position < first || first == 0 ? scope : Scope{.results = scope.results});
      if (!loop.result.defined()) continue;
      require(loop.result.op() == Op::LoopResult && loop.result->id == position, "loop ", position, " gives ",
              loop.result);
      scope.results.push_back(loop.result);
    }
    if (kernel_.kind == KernelKind::Attention)
      scope.results.insert(scope.results.end(), {attention_peak(), attention_total()});
    check_stores(kernel_.stores, scope);
  }

 private:
  static Scope within(Scope scope, const Exprs& vars) {
    for (const Expr& axis : vars) {
      if (axis.is(0)) continue;
      const auto has_its_id = [&](const Expr& other) { return other->id == axis->id; };
      require(axis.op() == Op::Var && std::ranges::none_of(scope.vars, has_its_id), axis, " is no new Var");
      scope.vars.push_back(axis);
    }
    return scope;
  }

  void check_recurrence(const Scope& row) const {
    for (const Loop& stage : std::span(kernel_.loops).subspan(1)) {
      Scope scope = within(within(row, kernel_.loops[0].reduce_axes), stage.axes);
      for (const Expr& term : stage.terms) check(term, within(scope, stage.reduce_axes));
      if (stage.reducer) scope.results.push_back(stage.result);
      check_stores(stage.stores, scope);
    }
  }

  void check_loop(const Loop& loop, const Scope& outer) const {
    Scope scope = within(outer, loop.reduce_axes);
    for (size_t term = 0; term < loop.terms.size(); ++term) {
      if (kernel_.kind == KernelKind::Attention && term == kLogit)
        scope.results.push_back(attention_score(loop.reduce_axes[0]));
      check(loop.terms[term], scope);
    }
    if (kernel_.kind == KernelKind::Scan || is_sorting(kernel_)) scope.results.push_back(loop.result);
    check_stores(loop.stores, scope);
  }

  void check_stores(const std::vector<Store>& stores, const Scope& scope) const {
    for (const Store& store : stores) {
      require(store.target.op() == Op::Load, "it writes to ", store.target);
      require(store.value.type() == store.target.type(), store.value, " has another type than ", store.target);
      require(store.condition.type() == Type::Bool, store.condition, " is no condition");
      for (const Expr& part : {store.target, store.value, store.condition}) check(part, scope);
    }
  }

  void check(const Expr& value, const Scope& scope) const {
    visit({&value, 1}, [&](const Expr& part) {
      const auto is_same = [&](const Expr& result) {
        return result.op() == part.op() && result->id == part->id && result->dtype == part->dtype;
      };
      if (part.op() == Op::Load) check_load_(part);
      if (part.op() == Op::Var)
        require(std::ranges::count(scope.vars, part) > 0, part, " below ", part.arg(0), " has no loop");
      if (is_kernel_result(part.op()))
        require(std::ranges::any_of(scope.results, is_same), part, " is used where it is not known");
    });
  }

  const Kernel& kernel_;
  LoadCheck check_load_;
};

/// In the order they run. An error gets the kernel's name.
void for_each_kernel(const Plan& plan, FunctionRef<void(const Kernel&, bool is_at_load)> check) {
  for (const std::vector<Kernel>* list : {&plan.load_kernels, &plan.kernels}) {
    for (const Kernel& kernel : *list) {
      try {
        check(kernel, list == &plan.load_kernels);
      } catch (const Error& error) {
        fail("the ", kind_of(kernel), " kernel of ", join(kernel.nodes, ", "), ": ", error.what());
      }
    }
  }
}

void verify_place(const Plan& plan, const Expr& place) {
  require(place->id >= 0 && place->id < std::ssize(plan.buffers), "there is no buffer t", place->id);
  const DType dtype = plan.buffers[place->id].dtype;
  require(place->args.size() == 1 && place->dtype == dtype, place, " is no place in a buffer of ", dtype);
}

void verify_order(const Plan& plan) {
  std::vector<bool> is_written(plan.buffers.size());
  std::map<int, int> occupants;  // by slot
  for_each_kernel(plan, [&](const Kernel& kernel, bool is_at_load) {
    const std::vector<const Store*> stores = stores_of(kernel);
    for (const Expr& read : loads_in(values_of(kernel))) {
      const auto is_target = [&](const Store* store) { return store->target->id == read->id; };
      if ((kernel.kind == KernelKind::Recurrence || kernel.kind == KernelKind::Rows) &&
          std::ranges::any_of(stores, is_target))
        continue;
      const Buffer& buffer = plan.buffers[read->id];
      const bool is_made = buffer.role == Role::Scratch || buffer.role == Role::Prepared || buffer.role == Role::Output;
      // A page may be all padding, which a kernel can reach but does not use.
      require(!is_made || is_written[read->id] || buffer.whole >= 0, "it reads t", read->id, " before that is written");
      require(!is_at_load || buffer.role == Role::Weight || buffer.role == Role::Prepared, "it reads t", read->id,
              " at load");
    }
    for (const Store* store : stores) {
      const int id = store->target->id;
      const Buffer& buffer = plan.buffers[id];
      require(
          buffer.role != Role::Input && buffer.role != Role::Weight && (buffer.role == Role::Prepared) == is_at_load,
          "it may not write t", id);
      if (!is_written[id] && buffer.slot >= 0) occupants[buffer.slot] = id;
      is_written[id] = true;
    }
    for (const int id : buffers_of(kernel)) {
      const int slot = plan.buffers[id].slot;
      if (slot >= 0 && is_written[id])
        require(occupants[slot] == id, 't', id, " has lost its slot to t", occupants[slot]);
    }
  });
}

void verify_dispatch(const Plan& plan, std::span<const Kernel> kernels, int max_bindings) {
  std::set<int> buffers;
  std::map<int, int> occupants;  // by slot
  for (const Kernel& kernel : kernels) {
    for (const int id : buffers_of(kernel)) {
      buffers.insert(id);
      const int slot = plan.buffers[id].slot;
      require(slot < 0 || occupants.emplace(slot, id).first->second == id, "one dispatch has slot ", slot, " twice");
    }
    for (const Expr& read : loads_in(values_of(kernel))) {
      const auto is_target = [&](const Store* store) { return store->target->id == read->id; };
      for (const Kernel& other : kernels)
        require(&other == &kernel || std::ranges::none_of(stores_of(other), is_target), "a branch reads t", read->id,
                ", which another writes");
    }
  }
  require(std::ssize(buffers) <= max_bindings, "branches bind ", buffers.size(), " buffers, of ", max_bindings,
          " allowed");
}

}  // namespace

void verify_kernels(const Plan& plan, const graph::Graph& graph) {
  for_each_kernel(plan, [&](const Kernel& kernel, bool /*is_at_load*/) {
    KernelVerifier(kernel, [&](const Expr& read) { graph::verify_load(graph, read); }).run();
  });
}

void verify(const Plan& plan, int max_bindings) {
  for_each_kernel(plan, [&](const Kernel& kernel, bool /*is_at_load*/) {
    KernelVerifier(kernel, [&](const Expr& place) { verify_place(plan, place); }).run();
    const size_t bindings = buffers_of(kernel).size();
    require(bindings <= max_bindings, "it binds ", bindings, " buffers, of ", max_bindings, " allowed");
  });
  verify_order(plan);
  for (const std::span<const Kernel> kernels : dispatches_of(plan.kernels)) {
    if (kernels.size() > 1) verify_dispatch(plan, kernels, max_bindings);
  }
}

}  // namespace kiln::plan
