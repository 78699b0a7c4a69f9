// Reductions. A row belongs to one thread (pools, depthwise convolutions) or to several lanes of a workgroup (norms,
// softmax, global pools).
#include <algorithm>

#include "backend/wgsl/extremes.h"
#include "backend/wgsl/generators.h"
#include "backend/wgsl/operations.h"
#include "backend/wgsl/walk.h"

namespace kiln::wgsl {
namespace {

constexpr int kRowVar = kLaneVar + 1;
constexpr int kFirstStepVar = kRowVar + 1;

class RowWriter {
 public:
  RowWriter(Module& module, const plan::Kernel& kernel)
      : module_(module),
        kernel_(kernel),
        spread_(kernel.spread),
        block_(module, spread_.width),
        rows_(kernel.axes, kernel.along_steps ? 0 : block_.lane(), spread_.outputs),
        points_(spread_.outputs) {}

  Shader write() {
    find_row();
    for (const plan::Loop& stage : kernel_.stages) {
      if (stage.reducer) {
        reduce(stage, *stage.reducer);
        continue;
      }
      if (spread_.lanes > 1) block_.open("if (is_real)");
      loop(stage, [&](const Walk& steps) {
        points_[0].store(block_, stage.stores, kernel_.along_steps ? steps.along() : rows_.along());
      });
      if (spread_.lanes > 1) block_.close();
    }
    store_results();
    const std::string code = shared_ + Module::entry(spread_.threads) + block_.text() + "}\n";
    return module_.finish(code, ceil_div(rows_.count(), rows_in_group()));
  }

  std::string write_statistics() {
    block_.line("let thread = i32(thread_id);");
    block_.line("let lane = thread;");
    for (const plan::Loop& stage : kernel_.stages) {
      reduce(stage, stage.reducer.value_or(Reducer::Sum));
      shared_ += cat("var<private> ", statistic_name(stage.result), ": f32;\n");
      block_.line(statistic_name(stage.result), " = ", block_(stage.result), ';');
    }
    return cat(shared_, "fn find_statistics(thread_id: u32) {\n", block_.text(), "}\n\n");
  }

 private:
  int rows_in_group() const { return spread_.threads / spread_.lanes; }
  // Neighbouring threads take neighbouring memory.
  int lane_stride() const { return kernel_.along_steps ? 1 : rows_in_group(); }

  void find_row() {
    const std::string count = module_.uniform(rows_.count());
    if (spread_.lanes == 1) {
      block_.line("let row = group * ", spread_.threads, " + thread;");
      block_.line("if (u32(row) >= u32(", count, ")) { return; }");
    } else {
      block_.line("let lane = i32(thread_id / ", lane_stride(), " % ", spread_.lanes, ");");
      block_.line("let wanted = group * ", rows_in_group(), " + i32(thread_id ",
                  kernel_.along_steps ? cat("/ ", spread_.lanes) : cat("% ", rows_in_group()), ");");
      block_.line("let is_real = wanted < ", count, ';');
      block_.line("let row = min(wanted, ", count, " - 1);");
    }
    const Expr row = var(kRowVar, rows_.count());
    block_.bind(row, "row");
    for (int output = 0; output < spread_.outputs; ++output) rows_.place(points_[output], row, output);
  }

  void open_loop(const Expr& counter, const std::string& start, const std::string& stride) {
    const std::string name = cat("step", counter->id - kFirstStepVar);
    const Expr& extent = counter.arg(0);
    const std::string end = extent.is_constant() && extent->range.max <= 8 ? literal(extent) : module_.uniform(extent);
    block_.open("for (var ", name, " = ", start, "; ", name, " < ", end, "; ", name, " += ", stride, ')');
    block_.bind(counter, name);
  }

  // Emits `body` for each of this thread's steps.
  void loop(const plan::Loop& stage, FunctionRef<void(const Walk&)> body) {
    const Walk steps(stage.steps, kernel_.along_steps ? block_.lane() : 0);
    const auto emit = [&](const Exprs& digits) {
      for (Point& point : points_) steps.place(point, digits);
      body(steps);
    };
    if (spread_.lanes > 1) {
      // The extent keeps a single step from becoming a constant, which every lane would take.
      const Expr counter = var(kFirstStepVar, steps.count().is(1) ? 2 : steps.count());
      if (steps.count().is(1)) {
        block_.open("if (lane == 0)");
      } else if (kernel_.splits == 1) {
        open_loop(counter, "lane", cat(spread_.lanes));
      } else {
        open_loop(counter, cat(block_(points_[0](kernel_.axes[0])), " * ", spread_.lanes, " + lane"),
                  module_.uniform(spread_.lanes * kernel_.splits));
      }
      emit(unflatten_index(counter, steps.extents()));
      return block_.close();
    }
    // Unrolled taps differ by a constant offset, and neighbouring outputs share their loads.
    const std::span<const Expr> extents = steps.extents();
    size_t looped = extents.size();
    while (looped > 0 && product(extents.subspan(looped - 1)).integer().value_or(INT64_MAX) <= spread_.taps) --looped;
    Exprs outer;
    int opened = 0;
    for (const Expr& extent : extents.first(looped)) {
      outer.push_back(var(kFirstStepVar + opened, extent));
      if (outer.back().is_constant()) continue;
      open_loop(outer.back(), "0", "1");
      ++opened;
    }
    for (int64_t tap = 0; tap < product(extents.subspan(looped))->value.integer; ++tap) {
      Exprs digits = outer;
      for (Expr& digit : unflatten_index(tap, extents.subspan(looped))) digits.push_back(std::move(digit));
      emit(digits);
    }
    while (opened-- > 0) block_.close();
  }

  void reduce(const plan::Loop& stage, Reducer reducer) {
    if (stage.result.type() != Type::F32 || (reducer != Reducer::Min && reducer != Reducer::Max))
      return accumulate(stage, reducer);
    const Expr rank = load(stage.result->id, DType::Uint32, stage.result->args);
    accumulate({.steps = stage.steps, .terms = {rank_of(reducer, stage.terms[0])}, .result = rank}, Reducer::Max);
    for (const Point& point : points_) block_.bind(point(stage.result), block_(value_of_rank(reducer, point(rank))));
  }

  void accumulate(const plan::Loop& stage, Reducer reducer) {
    const Type type = stage.result.type();
    const Expr identity = identity_of(reducer, type);
    const auto sum_of = [&](int output) { return cat("sum", -stage.result->id, '_', output); };
    for (int output = 0; output < spread_.outputs; ++output) {
      block_.line("var ", sum_of(output), ": ", type_name(type, spread_.width), " = ", block_.vector(identity), ';');
    }
    loop(stage, [&](const Walk& steps) {
      for (int output = 0; output < spread_.outputs; ++output) {
        const Point& point = points_[output];
        const std::string term = block_.vector(select(steps.inside(point), point(stage.terms[0]), identity));
        block_.line(sum_of(output), " = ",
                    combination(module_.library(), reducer, type, sum_of(output), term, spread_.width), ';');
      }
    });
    for (int output = 0; output < spread_.outputs; ++output) {
      std::string sum = sum_of(output);
      if (kernel_.along_steps && spread_.width > 1) sum = combine_vector(sum, reducer, type);
      if (spread_.lanes > 1) combine_lanes(sum, reducer, type);
      block_.bind(points_[output](stage.result), sum);
    }
  }

  std::string combine_vector(const std::string& vector, Reducer reducer, Type type) {
    std::string sum = vector + "_all";
    block_.line("var ", sum, " = ", vector, ".x;");
    for (int lane = 1; lane < spread_.width; ++lane) {
      block_.line(sum, " = ", combination(module_.library(), reducer, type, sum, cat(vector, '.', "xyzw"[lane])), ';');
    }
    return sum;
  }

  // Two short loops with two barriers beat a tree with eight. Every lane ends with the row's result.
  void combine_lanes(const std::string& sum, Reducer reducer, Type type) {
    const int width = kernel_.along_steps ? 1 : spread_.width;
    const std::string shared = sum + "_lanes";
    shared_ += cat("var<workgroup> ", shared, ": array<", type_name(type, width), ", ", spread_.threads, ">;\n");
    const auto gather = [&](const std::string& first, int count, int stride) {
      block_.open("for (var i = 1; i < ", count, "; i++)");
      const std::string other = cat(shared, '[', first, " + i * ", stride, ']');
      block_.line(sum, " = ", combination(module_.library(), reducer, type, sum, other, width), ';');
      block_.close();
    };
    block_.line(shared, "[thread] = ", sum, ';');
    block_.line("workgroupBarrier();");
    const int leaders = spread_.lanes <= 16 ? spread_.lanes : spread_.lanes <= 64 ? 8 : 16;
    if (leaders < spread_.lanes) {
      block_.open("if (lane < ", leaders, ')');
      gather("thread", spread_.lanes / leaders, leaders * lane_stride());
      block_.line(shared, "[thread] = ", sum, ';');
      block_.close();
      block_.line("workgroupBarrier();");
    }
    const std::string first = cat("thread - lane * ", lane_stride());
    block_.line(sum, " = ", shared, '[', first, "];");
    gather(first, leaders, lane_stride());
  }

  void store_results() {
    if (kernel_.stores.empty()) return;
    if (spread_.lanes > 1) block_.line("if (!is_real || lane != 0) { return; }");
    for (const Point& point : points_) {
      if (spread_.outputs > 1) {
        const Expr& axis = kernel_.axes[kernel_.axes.size() - 2];
        const Expr is_past = point(axis) >= axis.arg(0);
        if (!is_past.is(0)) block_.line("if (", block_(is_past), ") { return; }");
      }
      point.store(block_, kernel_.stores, rows_.along());
    }
  }

  Module& module_;
  const plan::Kernel& kernel_;
  const plan::ThreadMapping& spread_;
  Block block_;
  Walk rows_;
  std::vector<Point> points_;  // one for each output of a thread
  std::string shared_;
};

}  // namespace

std::string find_statistics(Module& module, std::span<const plan::Loop> stages, int threads) {
  const plan::Kernel row{
      .along_steps = true, .stages = {stages.begin(), stages.end()}, .spread = {threads, threads, 4}};
  return RowWriter(module, row).write_statistics();
}

Shader rows(Module& module, const plan::Kernel& kernel) { return RowWriter(module, kernel).write(); }

}  // namespace kiln::wgsl
