#include "exec/pacer.h"

#include <algorithm>

namespace kiln::exec {
namespace {

constexpr double kSubmitMs = 50;
/// What is assumed at first: an old phone's 100 GFLOP/s, and 4 for a software adapter.
constexpr double kSlowGpu = 1e8;
constexpr double kSlowSoftware = 4e6;
/// A page that is busy hears late of finished work. That makes the GPU look slow, and never fast.
constexpr double kMostSlowdown = 4;
constexpr double kShortestWaitMs = 0.5;
constexpr double kLongestLatencyMs = 125;

}  // namespace

// Firefox looks for finished work only every 100 ms, and two submits must outlast that.
double Pacer::target_ms() const { return std::max(kSubmitMs, 2 * context_.wait_latency_ms.load()); }

double Pacer::budget() const {
  const double assumed = context_.device->info().software ? kSlowSoftware : kSlowGpu;
  return target_ms() * (throughput_.latest > 0 ? throughput_.latest : assumed);
}

Task<> Pacer::wait_for_room() {
  host::Device& device = *context_.device;
  while (on_gpu_.size() >= (throughput_.latest > 0 ? 2 : 1)) {
    co_await on_gpu_.front().done;
    if (measure_oldest() <= kSubmitMs || context_.wait_latency_ms >= 0) continue;
    // Either the work is slow or the news of it is. Timing a wait for nothing tells which.
    co_await work_done(context_.device);
    on_gpu_.clear();
    done_work_ = done_ms_ = 0;
    done_at_ = device.now();
    co_await work_done(context_.device);
    context_.wait_latency_ms = std::min(device.now() - done_at_, kLongestLatencyMs);
  }
  if (open_work_ == 0) opened_at_ = device.now();
}

double Pacer::measure_oldest() {
  const double now = context_.device->now();
  const double ms = now - std::max(on_gpu_.front().submitted_at, done_at_);
  const double work = on_gpu_.front().work;
  on_gpu_.pop_front();
  // With the stretch before, since the news of two may come together.
  const double rate = (work + done_work_) / std::max(ms + done_ms_, kShortestWaitMs);
  const double least = std::max(budget() / target_ms(), throughput_.best) / kMostSlowdown;
  throughput_ = {.latest = std::max(rate, least),
                 .best = std::max(rate, throughput_.best),
                 .is_settled = ms + done_ms_ >= kSubmitMs / 2};
  done_at_ = now;
  done_work_ = work;
  done_ms_ = ms;
  return ms;
}

void Pacer::submitted(double work, double ahead) {
  const bool will_wait = ahead > (throughput_.is_settled ? budget() : 0);
  if (!will_wait) return;
  open_work_ += work;
  if (open_work_ < budget() / 2) return;
  on_gpu_.push_back({std::exchange(open_work_, 0), opened_at_, work_done(context_.device)});
}

}  // namespace kiln::exec
