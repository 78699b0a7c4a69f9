#include <algorithm>
#include <map>

#include "base/error.h"
#include "compile/memory/kernel_slices.h"
#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::dense_position;
using plan::extents_of;
using plan::Kernel;
using plan::KernelKind;
using plan::Store;

// Choosing among pages costs less than further dispatches in a slice with at most this much of a kernel's work.
constexpr double kSmallShare = 1.0 / 8;

Expr padded_count(const Exprs& vars) { return ceil_div(product(extents_of(vars)), 4) * 4; }

void for_each_store_list(Kernel& kernel, FunctionRef<void(std::vector<Store>&)> visitor) {
  for (plan::Loop& loop : kernel.loops) visitor(loop.stores);
  visitor(kernel.stores);
}

// Rewrites a list of kernels to use pages. A kernel runs once for each slice of its axes, and a load selects among
// the pages that it can reach from there. Where that is more than a kernel can bind, it is taken apart further.
class Splitter {
 public:
  Splitter(Compilation& compilation, Pages& pages, plan::Role temporary)
      : compilation_(compilation), pages_(pages), temporary_(temporary) {}

  void run(std::vector<Kernel>& kernels) {
    for (Kernel& kernel : kernels) {
      const size_t first = done_.size();
      const Counter repeat = kernel.repeat;
      emit(std::move(kernel));
      for (Kernel& part : std::span(done_).subspan(first)) part.repeat = repeat;
    }
    kernels = std::move(done_);
  }

 private:
  void emit(Kernel kernel, double share = 1) {
    const Exprs places = places_of(pages_, kernel);
    if (places.empty()) return done_.push_back(std::move(kernel));
    Kernel paged = on_pages(kernel);
    const bool fits = std::ssize(buffers_of(paged)) <= compilation_.target.max_bindings;
    if (!fits || share > kSmallShare) {
      std::vector<Kernel> slices = cut_into_slices(compilation_, pages_, kernel, kernel.axes);
      const double points = compilation_.count(extents_of(kernel.axes));
      for (const Kernel& slice : slices) emit(slice, share * compilation_.count(extents_of(slice.axes)) / points);
      if (!slices.empty()) return;
    }
    if (fits) return done_.push_back(std::move(paged));
    // It reads what it writes, so it cannot be repeated for each page.
    if (kernel.kind == KernelKind::Suppress && stores_of(paged).size() > 1) refuse(kernel);
    if (reduce_in_parts(kernel)) return;
    const int widest = widest_buffer(places);
    const auto is_target = [&](const Store* store) { return store->target->id == widest; };
    if (std::ranges::any_of(stores_of(kernel), is_target)) return store_page_by_page(kernel, widest);
    gather_first(std::move(kernel), places, widest);
  }

  Store on_page(Store store, int page) const {
    store.condition = store.condition && pages_.is_on(store.target, page);
    store.target = pages_.on_page(store.target, page);
    store.is_sole_writer = false;
    return store;
  }

  Kernel on_pages(Kernel kernel) const {
    for_each_store_list(kernel, [&](std::vector<Store>& stores) {
      for (const Store& store : std::exchange(stores, {})) {
        const bool is_split = pages_.is_split(store.target->id);
        const Reach reach = is_split ? pages_.reach(store.target) : Reach{};
        for (int page = reach.first; page <= reach.last; ++page)
          stores.push_back(is_split ? on_page(store, page) : store);
      }
    });
    transform(kernel, [&](const Expr& value) {
      return replace_loads(value,
                           [&](const Expr& read) { return pages_.is_split(read->id) ? pages_.selected(read) : read; });
    });
    return kernel;
  }

  // The buffer of which a kernel reaches the most pages.
  int widest_buffer(const Exprs& places) const {
    std::map<int, int> owners;
    for (const Expr& place : places) {
      const Reach reach = pages_.reach(place);
      for (int page = reach.first; page <= reach.last; ++page) owners[page] = place->id;
    }
    std::map<int, int> counts;
    for (const auto& [page, buffer] : owners) ++counts[buffer];
    return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  }

  int add_temporary(DType dtype, const Expr& count, const Kernel& kernel) {
    return pages_.add({temporary_, dtype, "parts of " + kernel.nodes[0], plan::bytes_for(dtype, count)});
  }

  // Reduces each slice of the reduce axes by itself, and then combines the results.
  bool reduce_in_parts(const Kernel& kernel) {
    const bool is_reduction =
        kernel.kind == KernelKind::Rows || kernel.kind == KernelKind::Gemm || kernel.kind == KernelKind::Gemv;
    if (!is_reduction || kernel.loops.size() != 1) return false;
    const plan::Loop& loop = kernel.loops[0];
    Kernel bare = kernel;
    bare.stores.clear();
    std::vector<Kernel> parts = cut_into_slices(compilation_, pages_, bare, loop.reduce_axes);
    if (parts.empty()) return false;

    const DType dtype = loop.result->dtype;
    const Expr stride = padded_count(kernel.axes);
    const int results = add_temporary(dtype, stride * parts.size(), kernel);
    Expr total;
    for (size_t part = 0; part < parts.size(); ++part) {
      const Expr place = load(results, dtype, {stride * part + dense_position(kernel.axes)});
      parts[part].stores = {{.target = place, .value = loop.result, .is_sole_writer = false}};
      emit(std::move(parts[part]), 0);
      total = part == 0 ? place : combine(*loop.reducer, total, place);
    }
    Kernel rest{.axes = kernel.axes, .stores = kernel.stores, .nodes = kernel.nodes};
    transform(rest, [&](const Expr& value) {
      return rewrite(value, [&](const Expr& part) { return part.op() == Op::LoopResult ? total : Expr(); });
    });
    emit(std::move(rest), 0);
    return true;
  }

  // Repeats the kernel for each page that it writes.
  void store_page_by_page(const Kernel& kernel, int buffer) {
    const std::vector<const Store*> all = stores_of(kernel);
    const auto is_target = [&](const Store* store) { return store->target->id == buffer; };
    const size_t position = std::ranges::find_if(all, is_target) - all.begin();
    const Reach reach = pages_.reach(all[position]->target);
    // Each copy keeps one store. The others have a copy of their own.
    const auto keeping = [&](FunctionRef<bool(Store&, bool is_chosen)> keeps) {
      Kernel copy = kernel;
      size_t next = 0;
      for_each_store_list(copy, [&](std::vector<Store>& stores) {
        for (Store& store : std::exchange(stores, {})) {
          if (keeps(store, next++ == position)) stores.push_back(store);
        }
      });
      emit(std::move(copy), 0);
    };
    for (int page = reach.first; page <= reach.last; ++page) {
      keeping([&](Store& store, bool is_chosen) {
        if (is_chosen) store = on_page(store, page);
        return is_chosen;
      });
    }
    if (all.size() > 1) keeping([](Store&, bool is_chosen) { return !is_chosen; });
  }

  // The Vars that a position depends on, with the kernel's axes outermost.
  static Exprs vars_in(const Kernel& kernel, const Expr& position) {
    Exprs vars = vars_used(kernel.axes, position);
    visit({&position, 1}, [&](const Expr& part) {
      if (part.op() == Op::Var && std::ranges::count(vars, part) == 0) vars.push_back(part);
      if (is_kernel_result(part.op())) refuse(kernel);
    });
    return vars;
  }

  // Copies what the kernel reads of a buffer, a page at a time, into one that it then reads in order.
  void gather_first(Kernel kernel, Exprs places, int buffer) {
    std::erase_if(places, [&](const Expr& place) { return place->id != buffer; });
    // Each copy repeats what gives its position, so along a chain, as down a tree, they would multiply.
    const auto is_chained = [&](const Expr& place) {
      return std::ranges::any_of(loads_in(place->args), [&](const Expr& read) { return read->id == buffer; });
    };
    require(std::ranges::none_of(places, is_chained), kernel.nodes.back(),
            ": it follows links through more memory than this device can bind to a kernel");
    Expr count = 0;
    for (const Expr& place : places) count = count + padded_count(vars_in(kernel, place.arg(0)));
    const int64_t size = compilation_.graph.symbols.hint(count);
    if (gathered_.contains(buffer) && size >= gathered_[buffer]) refuse(kernel);
    const DType dtype = dtype_for(places[0].type());
    const int copy = add_temporary(dtype, count, kernel);
    gathered_[copy] = size;

    ExprMap<Expr> copies;
    Expr start = 0;
    for (const Expr& place : places) {
      const Exprs vars = vars_in(kernel, place.arg(0));
      const Expr& target = copies[place] = load(copy, dtype, {start + dense_position(vars)});
      start = start + padded_count(vars);
      const Reach reach = pages_.reach(place);
      for (int page = reach.first; page <= reach.last; ++page) {
        const Store store{.target = target,
                          .value = pages_.on_page(place, page),
                          .condition = pages_.is_on(place, page),
                          .is_sole_writer = false};
        emit({.axes = vars, .stores = {store}, .nodes = kernel.nodes}, 0);
      }
    }
    transform(kernel, [&](const Expr& value) {
      return rewrite(value, [&](const Expr& part) { return copies.contains(part) ? copies[part] : Expr(); });
    });
    emit(std::move(kernel), 0);
  }

  [[noreturn]] static void refuse(const Kernel& kernel) {
    fail(kernel.nodes.back(), ": one row of its tensors spans more memory than this device can bind to a kernel");
  }

  Compilation& compilation_;
  Pages& pages_;
  plan::Role temporary_;
  std::vector<Kernel> done_;
  // The elements in each buffer that gather_first has made. Gathering again must shrink one, or it would never end.
  std::map<int, int64_t> gathered_;
};

}  // namespace

void split_buffers(Compilation& compilation) {
  plan::Plan& plan = compilation.plan;
  Pages pages(compilation, plan);
  if (pages.empty()) return;
  Splitter(compilation, pages, plan::Role::Prepared).run(plan.load_kernels);
  Splitter(compilation, pages, plan::Role::Scratch).run(plan.kernels);
}

}  // namespace kiln::compile
