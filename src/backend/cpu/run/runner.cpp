#include "backend/cpu/run/runner.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

void copy_rows(const Call& call) {
  const auto bytes = [&](int word) { return 4 * static_cast<size_t>(call.uniforms[word]); };
  for (int row = 0; row < call.uniforms[0]; ++row) {
    std::memcpy(call.buffers[1].data() + row * bytes(3), call.buffers[0].data() + row * bytes(2), bytes(1));
  }
}

auto routine_of(const Call& call) {
  constexpr std::array kRoutines{run_tiles,     run_product, run_byte_product, run_window,
                                 run_attention, run_sort,    run_sort};
  return kRoutines[static_cast<size_t>(call.program->header.routine)];
}

}  // namespace

void Runner::prepare(Resources& resources, std::span<const host::Dispatch> dispatches, int threads) {
  calls_.clear();
  for (const host::Dispatch& dispatch : dispatches) {
    Call& call = calls_.emplace_back(resources.call_of(dispatch));
    call.threads = std::min(call.threads, threads);
    const Header& header = call.program->header;
    const bool sorts = header.routine == Routine::Sort || header.routine == Routine::Suppress;
    // A thread without a row needs no room.
    if (sorts) call.threads = std::clamp(call.uniforms[~header.rows], 1, call.threads);
    while (machines_.size() < call.threads) machines_.push_back(std::make_unique<Machine>());
    for (int thread = 0; thread < call.threads; ++thread)
      machines_[thread]->reserve(*call.program, sorts ? room_to_sort(call) : 0);
  }
}

bool Runner::only_copies() const {
  return std::ranges::all_of(calls_,
                             [](const Call& call) { return call.program->header.routine == Routine::CopyRows; });
}

int Runner::demand() const {
  int threads = 1;
  for (const Call& call : calls_) threads = std::max(threads, call.threads);
  return threads;
}

void Runner::run(size_t position, int most_threads) {
  Call call = calls_[position];
  call.threads = std::min(call.threads, most_threads);
  if (call.program->header.routine == Routine::CopyRows) return copy_rows(call);
  const auto routine = routine_of(call);
  machines_[0]->begin(call);
  team_.share(routine(*machines_[0], nullptr), call.threads, [&](int thread, Team::Tasks& tasks) {
    if (thread > 0) machines_[thread]->begin(call);
    routine(*machines_[thread], &tasks);
  });
}

int Runner::run_until(size_t position, int first, FunctionRef<bool()> must_pause) {
  const Call& call = calls_[position];
  if (call.program->header.routine == Routine::CopyRows) {
    copy_rows(call);
    return 0;
  }
  Machine& machine = *machines_[0];
  machine.begin(call);
  const auto routine = routine_of(call);
  const int count = routine(machine, nullptr);
  const int next =
      team_.work_until(first, count, must_pause, [&](int, Team::Tasks& tasks) { routine(machine, &tasks); });
  return next < count ? next : 0;
}

}  // namespace kiln::cpu
