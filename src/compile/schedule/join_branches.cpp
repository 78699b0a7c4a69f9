#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"
#include "ir/plan/work.h"

namespace kiln::compile {
namespace {

using plan::Kernel;
using plan::KernelKind;

/// A kernel that runs sooner holds its result's memory for longer.
constexpr int kMostStagesBack = 12;

/// One dispatch, after the first halves of those of its kernels that add up a split sum.
struct Stage {
  std::vector<Kernel> first_halves;
  std::vector<Kernel> branches;
  /// Those that the branches bind, unless no other may join them.
  std::vector<int> buffers;
};

class Joiner {
 public:
  explicit Joiner(Compilation& compilation)
      : compilation_(compilation),
        last_read_(compilation.plan.buffers.size(), -1),
        last_written_(compilation.plan.buffers.size(), -1) {}

  /// One kernel, or the two of a split sum.
  void place(std::span<Kernel> halves) {
    const int count = static_cast<int>(stages_.size());
    int after = std::max(last_of_loop_, count - 1 - kMostStagesBack);
    std::vector<int> reads;
    std::vector<int> writes;
    for (const Kernel& half : halves) {
      for (const Expr& read : loads_in(values_of(half))) reads.push_back(read->id);
      for (const plan::Store* store : stores_of(half)) {
        writes.push_back(store->target->id);
        // The parts of a Concat may be written in any order, unlike a Scatter's base and its updates.
        if (store->may_collide) reads.push_back(store->target->id);
      }
    }
    for (const int id : reads) after = std::max(after, last_written_[id]);
    for (const int id : writes) after = std::max(after, last_read_[id]);

    Kernel& kernel = halves.back();
    const std::vector<int> buffers = buffers_of_branch(kernel);
    int time = buffers.empty() ? count : after + 1;
    while (time < count && !has_room(stages_[time], kernel, buffers)) ++time;
    for (const int id : reads) last_read_[id] = std::max(last_read_[id], time);
    for (const int id : writes) last_written_[id] = std::max(last_written_[id], time);
    if (kernel.repeat) last_of_loop_ = time;

    kernel.joins_previous = time < count;
    Stage& stage = time < count ? stages_[time] : stages_.emplace_back();
    stage.buffers = united(stage.buffers, buffers);
    if (halves.size() > 1) stage.first_halves.push_back(std::move(halves[0]));
    stage.branches.push_back(std::move(kernel));
  }

  void finish() {
    for (Stage& stage : stages_) {
      for (std::vector<Kernel>* kernels : {&stage.first_halves, &stage.branches}) {
        for (Kernel& kernel : *kernels) compilation_.plan.kernels.push_back(std::move(kernel));
      }
    }
  }

 private:
  static std::vector<int> united(std::vector<int> buffers, const std::vector<int>& more) {
    for (const int id : more) {
      if (std::ranges::count(buffers, id) == 0) buffers.push_back(id);
    }
    return buffers;
  }

  // None unless it is a short kernel whose threads work apart. Two tiles or patches in one shader would take long to
  // compile, and gain little.
  std::vector<int> buffers_of_branch(const Kernel& kernel) const {
    const bool is_plain = kernel.kind == KernelKind::Elementwise
                              ? kernel.loops.empty() && kernel.mapping.patch.empty()
                              : kernel.kind == KernelKind::Rows && kernel.mapping.lanes == 1;
    if (!is_plain || kernel.repeat ||
        compilation_.count({plan::work_of(kernel)}) > compilation_.profile().fusion.most_branch_work)
      return {};
    std::vector<int> buffers = buffers_of(kernel);
    // Two pages may lie in one buffer, which a dispatch cannot both read and write.
    if (std::ranges::any_of(buffers, [&](int id) { return compilation_.plan.buffers[id].whole >= 0; })) return {};
    return buffers;
  }

  bool has_room(const Stage& stage, const Kernel& kernel, const std::vector<int>& buffers) const {
    return !stage.buffers.empty() && stage.branches.size() < compilation_.profile().fusion.most_branches &&
           stage.branches[0].mapping.threads == kernel.mapping.threads &&
           std::ssize(united(stage.buffers, buffers)) <= compilation_.target.max_bindings;
  }

  Compilation& compilation_;
  std::vector<Stage> stages_;
  // These count stages, and the first two follow the plan's buffers.
  std::vector<int> last_read_;
  std::vector<int> last_written_;
  int last_of_loop_ = -1;
};

}  // namespace

Task<> join_branches(Compilation& compilation) {
  if (compilation.profile().fusion.most_branches == 1 || compilation.target.saves_memory) co_return;
  Joiner joiner(compilation);
  std::vector<Kernel> kernels = std::exchange(compilation.plan.kernels, {});
  for (std::span<Kernel> rest = kernels; !rest.empty();) {
    co_await Yield();
    const size_t count = rest[0].splits > 1 ? 2 : 1;
    joiner.place(rest.first(count));
    rest = rest.subspan(count);
  }
  joiner.finish();
}

}  // namespace kiln::compile
