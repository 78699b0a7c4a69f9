// Reductions. A row belongs to one thread (pools, depthwise convolutions) or to several lanes of a workgroup (norms,
// softmax, global pools).
#include <algorithm>

#include "backend/wgsl/extremes.h"
#include "backend/wgsl/kernels/generators.h"
#include "backend/wgsl/operations.h"
#include "backend/wgsl/walk.h"

namespace kiln::wgsl {
namespace {

Reducer reducer_of(const plan::Loop& loop) { return loop.reducer.value_or(Reducer::Sum); }

class RowWriter {
 public:
  RowWriter(Module& module, const plan::Kernel& kernel)
      : module_(module),
        kernel_(kernel),
        mapping_(kernel.mapping),
        block_(module, mapping_.width),
        rows_(kernel.axes, kernel.along_reduction ? 0 : block_.lane(), mapping_.outputs),
        points_(mapping_.outputs) {}

  CompiledKernel write() {
    const auto [statements, workgroups] = write_branch();
    return module_.finish(shared_ + module_.entry(mapping_.threads, mapping_.uses_subgroups) + statements + "}\n",
                          workgroups);
  }

  Branch write_branch() {
    find_row();
    for (size_t position = 0; position < kernel_.loops.size(); ++position) {
      const plan::Loop& loop = kernel_.loops[position];
      if (loop.reducer) {
        const std::span<const plan::Loop> pass = one_pass(position);
        reduce(pass);
        position += pass.size() - 1;
        continue;
      }
      if (mapping_.lanes > 1) block_.open("if (is_real)");
      emit_loop(loop, [&](const Walk& steps) {
        points_[0].store(block_, loop.stores, kernel_.along_reduction ? steps.along() : rows_.along());
      });
      if (mapping_.lanes > 1) block_.close();
    }
    store_results();
    return {block_.text(), ceil_div(rows_.count(), rows_in_group())};
  }

  std::string write_statistics() {
    block_.line("let thread = i32(thread_id);");
    block_.line("let lane = thread;");
    for (const plan::Loop& loop : kernel_.loops) {
      reduce({&loop, 1});
      shared_ += cat("var<private> ", statistic_name(loop.result), ": f32;\n");
      block_.line(statistic_name(loop.result), " = ", block_(loop.result), ';');
    }
    return cat(shared_, "fn find_statistics(thread_id: u32, subgroup_size: u32) {\n", block_.text(), "}\n\n");
  }

 private:
  int rows_in_group() const { return mapping_.threads / mapping_.lanes; }
  // Neighbouring threads take neighbouring memory.
  int lane_stride() const { return kernel_.along_reduction ? 1 : rows_in_group(); }

  void find_row() {
    const std::string count = module_.uniform(rows_.count());
    if (mapping_.lanes == 1) {
      block_.line("let row = group * ", mapping_.threads, " + thread;");
      block_.line("if (u32(row) >= u32(", count, ")) { return; }");
    } else {
      block_.line("let lane = i32(thread_id / ", lane_stride(), " % ", mapping_.lanes, ");");
      block_.line("let wanted = group * ", rows_in_group(), " + i32(thread_id ",
                  kernel_.along_reduction ? cat("/ ", mapping_.lanes) : cat("% ", rows_in_group()), ");");
      block_.line("let is_real = wanted < ", count, ';');
      block_.line("let row = min(wanted, ", count, " - 1);");
    }
    const Expr row = block_.vars()(rows_.count());
    block_.bind(row, "row");
    for (int output = 0; output < mapping_.outputs; ++output) rows_.place(points_[output], row, output);
  }

  void open_loop(const Expr& counter, int depth, const std::string& start, const std::string& stride) {
    const std::string name = cat("step", depth);
    const Expr& extent = counter.arg(0);
    const bool is_shown = extent.is_constant() && extent->range.max <= 8 && !mapping_.is_rolled;
    const std::string end = is_shown ? literal(extent) : module_.uniform(extent);
    block_.open("for (var ", name, " = ", start, "; ", name, " < ", end, "; ", name, " += ", stride, ')');
    block_.bind(counter, name);
  }

  // Emits `body` for each of this thread's steps.
  void emit_loop(const plan::Loop& loop, FunctionRef<void(const Walk&)> body) {
    const Walk steps(loop.reduce_axes, kernel_.along_reduction ? block_.lane() : 0);
    // Each loop takes the same ids anew.
    VarAllocator counters = block_.vars();
    const auto emit = [&](const Exprs& digits) {
      for (Point& point : points_) steps.place(point, digits);
      body(steps);
    };
    if (mapping_.lanes > 1) {
      // The extent keeps a single step from becoming a constant, which every lane would take.
      const Expr counter = counters(steps.count().is(1) ? 2 : steps.count());
      if (steps.count().is(1)) {
        block_.open("if (lane == 0)");
      } else if (kernel_.splits == 1) {
        open_loop(counter, 0, "lane", cat(mapping_.lanes));
      } else {
        open_loop(counter, 0, cat(block_(points_[0](kernel_.axes[0])), " * ", mapping_.lanes, " + lane"),
                  module_.uniform(mapping_.lanes * kernel_.splits));
      }
      emit(unflatten_index(counter, steps.extents()));
      return block_.close();
    }
    // Unrolled taps differ by a constant offset, and neighbouring outputs share their loads.
    const std::span<const Expr> extents = steps.extents();
    size_t looped = extents.size();
    while (looped > 0 && product(extents.subspan(looped - 1)).integer().value_or(INT64_MAX) <= mapping_.taps) --looped;
    Exprs outer;
    int opened = 0;
    for (const Expr& extent : extents.first(looped)) {
      outer.push_back(extent.is(1) ? 0 : counters(extent));
      if (!extent.is(1)) open_loop(outer.back(), opened++, "0", "1");
    }
    for (int64_t tap = 0; tap < product(extents.subspan(looped))->value.integer; ++tap) {
      Exprs digits = outer;
      for (Expr& digit : unflatten_index(tap, extents.subspan(looped))) digits.push_back(std::move(digit));
      emit(digits);
    }
    while (opened-- > 0) block_.close();
  }

  // The reduction at this position, and the next too if it takes the same steps and does not wait for its result.
  std::span<const plan::Loop> one_pass(size_t position) const {
    const std::span<const plan::Loop> rest = std::span(kernel_.loops).subspan(position);
    bool is_shared = rest.size() > 1 && rest[1].reducer && rest[1].reduce_axes == rest[0].reduce_axes;
    if (is_shared) visit(rest[1].terms, [&](const Expr& part) { is_shared = is_shared && part != rest[0].result; });
    return rest.first(is_shared ? 2 : 1);
  }

  void reduce(std::span<const plan::Loop> loops) {
    std::vector<plan::Loop> ranked(loops.begin(), loops.end());
    for (plan::Loop& loop : ranked) {
      if (loop.result.type() != Type::F32 || (loop.reducer != Reducer::Min && loop.reducer != Reducer::Max)) continue;
      loop.terms = {rank_of(reducer_of(loop), loop.terms[0])};
      loop.result = plan::loop_result(loop.result->id, DType::Uint32, loop.result->args);
      loop.reducer = Reducer::Max;
    }
    accumulate(ranked);
    for (size_t i = 0; i < loops.size(); ++i) {
      if (ranked[i].result == loops[i].result) continue;
      for (const Point& point : points_)
        block_.bind(point(loops[i].result), block_(value_of_rank(reducer_of(loops[i]), point(ranked[i].result))));
    }
  }

  void accumulate(std::span<const plan::Loop> loops) {
    const auto for_each_sum = [&](FunctionRef<void(const plan::Loop&, const Point&, const std::string& sum)> emit) {
      for (const plan::Loop& loop : loops) {
        for (int output = 0; output < mapping_.outputs; ++output)
          emit(loop, points_[output], cat("sum", loop.result->id + 1, '_', output));
      }
    };
    const auto identity = [](const plan::Loop& loop) { return identity_of(reducer_of(loop), loop.result.type()); };
    for_each_sum([&](const plan::Loop& loop, const Point&, const std::string& sum) {
      block_.line("var ", sum, ": ", type_name(loop.result.type(), mapping_.width), " = ",
                  block_.vector(identity(loop)), ';');
    });
    emit_loop(loops[0], [&](const Walk& steps) {
      for_each_sum([&](const plan::Loop& loop, const Point& point, const std::string& sum) {
        const std::string term = block_.vector(select(steps.inside(point), point(loop.terms[0]), identity(loop)));
        block_.line(sum, " = ",
                    combination(module_.library(), reducer_of(loop), loop.result.type(), sum, term, mapping_.width),
                    ';');
      });
    });
    for_each_sum([&](const plan::Loop& loop, const Point& point, std::string sum) {
      if (kernel_.along_reduction && mapping_.width > 1)
        sum = combine_vector(sum, reducer_of(loop), loop.result.type());
      if (mapping_.lanes > 1) combine_lanes(sum, reducer_of(loop), loop.result.type());
      block_.bind(point(loop.result), sum);
    });
  }

  std::string combine_vector(const std::string& vector, Reducer reducer, Type type) {
    std::string sum = vector + "_all";
    block_.line("var ", sum, " = ", vector, ".x;");
    for (int lane = 1; lane < mapping_.width; ++lane) {
      block_.line(sum, " = ", combination(module_.library(), reducer, type, sum, cat(vector, '.', "xyzw"[lane])), ';');
    }
    return sum;
  }

  // Every lane ends with the row's result.
  void combine_lanes(const std::string& sum, Reducer reducer, Type type) {
    const Lanes lanes{mapping_.threads, mapping_.lanes, lane_stride(), mapping_.uses_subgroups && type != Type::Bool};
    shared_ += lane_combination(module_, sum + "_of_lanes", lanes, reducer, type,
                                kernel_.along_reduction ? 1 : mapping_.width);
    block_.line(sum, " = ", sum, "_of_lanes(", sum, ", thread_id, subgroup_size);");
  }

  void store_results() {
    if (kernel_.stores.empty()) return;
    if (mapping_.lanes > 1) block_.line("if (!is_real || lane != 0) { return; }");
    for (const Point& point : points_) {
      if (mapping_.outputs > 1) {
        const Expr& axis = kernel_.axes[kernel_.axes.size() - 2];
        const Expr is_past = point(axis) >= axis.arg(0);
        if (!is_past.is(0)) block_.line("if (", block_(is_past), ") { return; }");
      }
      point.store(block_, kernel_.stores, rows_.along());
    }
  }

  Module& module_;
  const plan::Kernel& kernel_;
  const plan::ThreadMapping& mapping_;
  Block block_;
  Walk rows_;
  std::vector<Point> points_;  // one for each output of a thread
  std::string shared_;
};

}  // namespace

std::string find_statistics(Module& module, std::span<const plan::Loop> loops, const Lanes& lanes) {
  const plan::Kernel row{
      .along_reduction = true,
      .loops = {loops.begin(), loops.end()},
      .mapping = {
          .threads = lanes.threads, .lanes = lanes.threads, .width = 4, .uses_subgroups = lanes.uses_subgroups}};
  return RowWriter(module, row).write_statistics();
}

Branch rows_branch(Module& module, const plan::Kernel& kernel) { return RowWriter(module, kernel).write_branch(); }

CompiledKernel rows(Module& module, const plan::Kernel& kernel) { return RowWriter(module, kernel).write(); }

}  // namespace kiln::wgsl
