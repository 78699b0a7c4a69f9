#pragma once

#include <atomic>
#include <list>

#include "exec/pacer.h"
#include "runtime/plans/plan_cache.h"
#include "runtime/recurrent_state.h"
#include "runtime/state.h"

namespace kiln {
namespace api {
class BackgroundThread;
struct Guard;
}  // namespace api

namespace runtime {

/// What the random numbers of a run follow from.
struct Draw {
  uint32_t seed = 0;
  uint32_t run = 0;
};

/// Rising positions in Session::overridable.
using Overrides = std::vector<int>;

/// As Report::backend.
std::string name_of(Backend backend);

}  // namespace runtime

struct Session::State {
  static constexpr size_t kMaxOutputChoices = 16;

  State(const onnx::Program& program, const SessionOptions& options);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  Backend backend() const { return cpu_threads > 0 ? Backend::Cpu : device ? Backend::Gpu : Backend::Reference; }
  const onnx::Program& program() const { return plans->tracer.program(); }
  std::shared_ptr<runtime::PlanCache> plans_for(const runtime::OutputChoice& outputs,
                                                const runtime::Overrides& overrides = {});
  runtime::Draw next_draw() { return {draw.seed, draw.run++}; }
  /// Takes the first task out of `background`, which has one.
  Task<> next_in_background();
  /// As host::forget_sizes.
  void forget_sizes();

  /// That of the session which a user holds also guards those that work for it, and the weights that they share.
  RecursiveMutex mutex;
  /// Absent on the reference back end.
  std::optional<Device> device;
  /// The device's, but for what the session's options change.
  Target target;
  /// 0 on any back end but the CPU's.
  int cpu_threads;
  bool allow_host;
  /// Whether it does so by itself.
  bool tunes;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> overridable;
  std::vector<ValueInfo> outputs;
  runtime::Draw draw;
  exec::Workspace workspace;
  exec::Throughput throughput;
  /// For all outputs, and no overrides.
  std::shared_ptr<runtime::PlanCache> plans;
  /// For other choices, the latest used first.
  std::vector<std::pair<std::pair<runtime::OutputChoice, runtime::Overrides>, std::shared_ptr<runtime::PlanCache>>>
      partial_plans;
  /// Where it is set, this session runs nothing itself, and stands for the guard's active one.
  std::shared_ptr<api::Guard> guard;
  /// Of the session that the caller holds, so that it outlasts a fallback.
  runtime::RecurrentState recurrent;
  /// A host that blocks holds it through each run with state, and takes it before `mutex`.
  RecursiveMutex recurrent_turn;

  /// Work for idle time, which the host takes in turn, and steps only while no other task on the session is under way.
  /// A task's errors are dropped, and it may be abandoned at any co_await. It holds no Session, which would own itself.
  std::list<Task<>> background;
  /// Of the session that the caller holds: its runtime::Drivers, and natively the thread that waits for them to end.
  std::atomic<int> drivers = 0;
  std::shared_ptr<api::BackgroundThread> background_thread;

  // For the report.
  std::vector<runtime::SegmentRef> latest;
  int compilations = 0;
  int background_compilations = 0;
  std::vector<Report::Fallback> fallbacks;
};

namespace runtime {

/// Held for any use of a session but of what never changes, and never while waiting for a device.
[[nodiscard]] inline std::lock_guard<RecursiveMutex> lock(const Session& session) {
  return std::lock_guard(Access::state(session).mutex);
}

}  // namespace runtime
}  // namespace kiln
