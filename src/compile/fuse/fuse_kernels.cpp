#include <algorithm>
#include <map>

#include "compile/fuse/group.h"
#include "compile/layout/layout.h"
#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

class Fuser {
 public:
  explicit Fuser(Compilation& compilation)
      : compilation_(compilation),
        graph_(compilation.graph),
        analysis_(compilation),
        writers_(graph_.size()),
        readers_left_(analysis_.consumers) {}

  const std::vector<int>& order() const { return analysis_.order; }

  void place(int id) {
    const Kind kind = graph_[id].kind;
    if (kind == Kind::Input || kind == Kind::Constant) return;
    if (graph::is_part_of_loop(kind)) {
      writers_[id] = sources_of(id);
      if (kind == Kind::Repeat) close_loop(id);
      return;
    }
    for (const int part : graph_[id].operands) {
      if (graph_[part].kind != Kind::Input) writers_[id].push_back(writers_[part][0]);
    }
    if (kind == Kind::Concat) return;
    const std::optional<int> attached = try_to_attach(id);
    const int group = attached ? *attached : join_or_start(id);
    groups_[group].group.kernel.repeat = analysis_.loops[id];
    if (analysis_.loops[id]) bodies_[analysis_.loops[id].symbol].push_back(group);
    for (const int source : sources_of(id)) groups_[source].is_read |= source != group;
    writers_[id].push_back(group);
    for (const int operand : analysis_.operands[id]) keep_last_writer(writers_[operand]);
  }

  void finish() {
    std::map<int, Entry*> in_order;
    for (Entry& entry : groups_) in_order[entry.time] = &entry;
    plan::Plan& plan = compilation_.plan;
    for (const auto& [time, entry] : in_order) {
      (entry->is_at_load ? plan.load_kernels : plan.kernels).push_back(finished(entry->group));
    }
    compilation_.level = Level::Kernels;
  }

 private:
  struct Entry {
    Group group;
    int time = 0;
    bool is_at_load = false;
    bool is_read = false;  // by another kernel, so that it cannot be put off
  };

  bool is_at_load(int id) { return analysis_.is_constant[compilation_.owner_of(id)]; }

  // Puts the loop's kernels side by side, after all that it reads.
  void close_loop(int id) {
    const Counter counter = graph_.symbols.counter_in(graph_[id].body);
    std::map<int, Entry*> in_order;
    for (const int group : bodies_[counter.symbol]) in_order[groups_[group].time] = &groups_[group];
    for (const auto& [time, entry] : in_order) entry->time = ++clock_;
    for (const int source : writers_[id]) groups_[source].is_read = true;
  }

  // Once a wide Concat has been read, its writers stay where they are, so its other readers need only the last.
  void keep_last_writer(std::vector<int>& writers) const {
    constexpr size_t kMostWriters = 64;
    if (writers.size() <= kMostWriters) return;
    writers = {std::ranges::max(writers, {}, [&](int writer) { return groups_[writer].time; })};
  }

  // The groups that write what a tensor reads.
  std::vector<int> sources_of(int id) const {
    std::vector<int> sources;
    for (const int operand : analysis_.operands[id]) {
      sources.insert(sources.end(), writers_[operand].begin(), writers_[operand].end());
    }
    return sources;
  }

  std::optional<int> try_to_attach(int id) {
    if (graph_[id].kind != Kind::Map && graph_[id].kind != Kind::Reduce) return std::nullopt;
    if (!compilation_.info(id).patch.empty()) return std::nullopt;
    std::map<int, int, std::greater<>> latest_first;
    std::vector<int> barred;
    for (const int operand : analysis_.operands[id]) {
      for (const int source : writers_[operand]) {
        latest_first[groups_[source].time] = source;
        // What is written in parts is whole only when all of those kernels have ended.
        if (!graph_[operand].operands.empty()) barred.push_back(source);
      }
    }
    for (const auto& [time, candidate] : latest_first) {
      Entry& entry = groups_[candidate];
      const bool is_latest = time == latest_first.begin()->first;
      if (entry.is_at_load != is_at_load(id) || (!is_latest && entry.is_read)) continue;
      if (entry.group.kernel.repeat != analysis_.loops[id]) continue;
      if (std::find(barred.begin(), barred.end(), candidate) != barred.end()) continue;
      std::optional<Group> joined = attach(compilation_, entry.group, id);
      if (!joined || !is_acceptable(*joined, id)) continue;
      for (const int operand : analysis_.operands[id]) readers_left_[operand] -= entry.group.find(operand) ? 1 : 0;
      entry.group = std::move(*joined);
      if (!is_latest) entry.time = ++clock_;
      return candidate;
    }
    return std::nullopt;
  }

  // Two kinds of reduction of equal rows, such as a least and a greatest element or a sum and a sum of squares, share a
  // kernel if neither waits for the other.
  int join_or_start(int id) {
    constexpr int kMostGroupsBack = 3;
    Group own = start_group(compilation_, id);
    const plan::Kernel& kernel = own.kernel;
    const int count = static_cast<int>(groups_.size());
    const bool may_join = own.takes_loops && compilation_.info(id).alias.tensor < 0 && !analysis_.loops[id];
    for (int candidate = count - 1; may_join && candidate >= std::max(count - kMostGroupsBack, 0); --candidate) {
      Entry& entry = groups_[candidate];
      const plan::Kernel& other = entry.group.kernel;
      const auto is_earlier = [&](int source) { return groups_[source].time < entry.time; };
      if (!entry.group.takes_loops || other.loops.size() != 1 || other.repeat || entry.is_at_load != is_at_load(id) ||
          other.axes != kernel.axes || other.along_reduction != kernel.along_reduction ||
          other.loops[0].reduce_axes != kernel.loops[0].reduce_axes ||
          (other.loops[0].reducer == kernel.loops[0].reducer &&
           loads_in(other.loops[0].terms) != loads_in(kernel.loops[0].terms)) ||
          !std::ranges::all_of(sources_of(id), is_earlier))
        continue;
      Group joined = entry.group;
      joined.add_reduction(compilation_, id, own.members[0].index, kernel.loops[0].reduce_axes, kernel.loops[0].terms);
      if (!fits_bindings(compilation_, joined.kernel)) continue;
      entry.group = std::move(joined);
      return candidate;
    }
    groups_.push_back({std::move(own), ++clock_, is_at_load(id)});
    return count;
  }

  bool is_acceptable(const Group& joined, int id) {
    const auto refuse = [&](std::string_view reason) {
      compilation_.refuse(id, std::string("not an epilogue: ").append(reason));
      return false;
    };
    const DeviceProfile::Fusion& tuning = compilation_.profile().fusion;
    int nodes = 0;
    visit(values_of(joined.kernel), [&](const Expr&) { ++nodes; });
    if (nodes > tuning.most_kernel_nodes) return refuse("the formula would grow too long");
    auto bindings = std::ssize(buffers_of(joined.kernel));
    const std::vector<int>& operands = analysis_.operands[id];
    for (const Member& member : joined.members) {
      const bool is_operand = std::binary_search(operands.begin(), operands.end(), member.tensor);
      if (readers_left_[member.tensor] == (is_operand ? 1 : 0)) --bindings;
    }
    if (bindings > compilation_.target.max_bindings) return refuse("the kernel would run out of bindings");
    // Elements smaller than a word, written across the grain, would each take atomic operations.
    const int inner = compilation_.info(id).inner;
    const Expr along = inner < 0 ? Expr(0) : joined.members.back().index[inner];
    const bool is_across =
        !joined.kernel.along_reduction && !joined.kernel.axes.empty() && !depends_on(along, joined.kernel.axes.back());
    if (is_across && bits_of(graph_[id].dtype) < 32 &&
        compilation_.size(id) > compilation_.threshold(tuning.most_atomic_writes)) {
      return refuse("its elements would share words of memory");
    }
    return true;
  }

  plan::Kernel finished(Group& group) {
    plan::Kernel& kernel = group.kernel;
    std::erase_if(kernel.stores, [&](const plan::Store& store) { return readers_left_[store.target->id] == 0; });
    std::vector<int> origins;
    for (const Member& member : group.members) {
      const std::vector<int>& inlined = compilation_.info(member.tensor).inlined;
      origins.insert(origins.end(), inlined.begin(), inlined.end());
      origins.push_back(graph_[member.tensor].origin);
    }
    std::sort(origins.begin(), origins.end());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
    for (const int origin : origins) kernel.nodes.push_back(compilation_.name(origin));
    return std::move(kernel);
  }

  Compilation& compilation_;
  const graph::Graph& graph_;
  UseAnalysis analysis_;
  std::vector<Entry> groups_;
  /// The groups of each loop, by its counter's symbol.
  std::map<int, std::vector<int>> bodies_;
  std::vector<std::vector<int>> writers_;  // by tensor
  std::vector<int> readers_left_;          // by tensor: those outside its own group
  int clock_ = 0;
};

}  // namespace

Task<> fuse_kernels(Compilation& compilation) {
  Fuser fuser(compilation);
  for (const int id : fuser.order()) {
    co_await Yield();
    fuser.place(id);
  }
  fuser.finish();
}

}  // namespace kiln::compile
