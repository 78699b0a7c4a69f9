#include "backend/cpu/run/team.h"

#include <algorithm>
#include <bit>

namespace kiln::cpu {
namespace {

// About a tenth of a millisecond. WebAssembly has no instruction to pause.
#ifdef __wasm__
constexpr int kSpins = 200000;
#else
constexpr int kSpins = 4000;
#endif

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __builtin_arm_isb(15);
#endif
}

}  // namespace

void Signal::raise() {
  ++word_;
  if (sleepers_ == 0) return;
#ifdef __wasm__
  __builtin_wasm_memory_atomic_notify(reinterpret_cast<int*>(&word_), UINT32_MAX);
#else
  word_.notify_all();
#endif
}

void Signal::await_change(uint32_t seen) {
  for (int spin = 0; spin < kSpins; ++spin, pause()) {
    if (word_ != seen) return;
  }
  ++sleepers_;
#ifdef __wasm__
  while (word_ == seen) __builtin_wasm_memory_atomic_wait32(reinterpret_cast<int*>(&word_), static_cast<int>(seen), -1);
#else
  word_.wait(seen);
#endif
  --sleepers_;
}

int Team::Tasks::next() {
  if (must_pause_ != nullptr && std::has_single_bit(taken_++) && (*must_pause_)()) return -1;
  for (; shares_left_ > 0; --shares_left_, share_ = (share_ + 1) % team_.threads_) {
    Share& share = team_.shares_[share_];
    if (const int task = share.next.fetch_add(1, std::memory_order_relaxed); task < share.end) return task;
  }
  return -1;
}

void Team::share(int count, int threads, Work work) {
  threads_ = std::max(std::min({count, threads, kMostThreads}), 1);
  work_ = &work;
  for (int thread = 0; thread < threads_; ++thread) {
    shares_[thread].next.store(static_cast<int>(int64_t{count} * thread / threads_), std::memory_order_relaxed);
    shares_[thread].end = static_cast<int>(int64_t{count} * (thread + 1) / threads_);
  }
  Tasks tasks(*this, 0);
  if (threads_ == 1) return work(0, tasks);
  door_ = kOpen;
  opened_.raise();
  work(0, tasks);
  door_ &= ~kOpen;
  for (uint32_t seen = left_.value(); door_ != 0; seen = left_.value()) left_.await_change(seen);
}

int Team::work_until(int first, int count, FunctionRef<bool()> must_pause, Work work) {
  threads_ = 1;
  shares_[0].next = first;
  shares_[0].end = count;
  Tasks tasks(*this, 0);
  tasks.must_pause_ = &must_pause;
  work(0, tasks);
  return std::min(shares_[0].next.load(), count);
}

void Team::serve(int thread) {
  for (uint32_t seen = opened_.value(); !is_dismissed_; seen = opened_.value()) {
    if (const uint32_t raised = limit_raised_.value(); thread >= limit_) {
      limit_raised_.await_change(raised);
      continue;
    }
    uint32_t door = door_;
    while ((door & kOpen) != 0 && !door_.compare_exchange_weak(door, door + 1)) {
    }
    if ((door & kOpen) != 0) {
      if (Tasks tasks(*this, thread); thread < threads_) (*work_)(thread, tasks);
      if (--door_ == 0) left_.raise();
    }
    opened_.await_change(seen);
  }
}

void Team::limit(int threads) {
  if (limit_ != threads && limit_.exchange(threads) < threads) limit_raised_.raise();
}

void Team::dismiss() {
  is_dismissed_ = true;
  limit(kMostThreads);
  opened_.raise();
}

int fair_share(int cores, int demand, int teams, int total_demand) {
  return std::min(demand, std::max({1, cores / teams, cores - (total_demand - demand)}));
}

}  // namespace kiln::cpu
