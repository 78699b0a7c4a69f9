#include "tune/stopwatch.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "device/profile.h"

namespace kiln::tune {
namespace {

/// A candidate may be ten times slower than expected, which must neither wake a watchdog nor stall a page for long.
constexpr double kSubmitMs = 25;
constexpr double kBackgroundSubmitMs = 8;
/// Browsers round timestamps, and their own clock, to as much as this.
constexpr double kTickMs = 0.1;
constexpr double kTimestampSampleMs = 20 * kTickMs;
/// By the host's clock a sample lasts at least this long, and this many times as long as a wait for nothing.
constexpr double kClockSampleMs = 6;
constexpr double kLatenciesOfSample = 4;
constexpr double kLongestBackgroundSampleMs = 32;
/// Encoding them takes the host's thread.
constexpr int kMostRepeats = 256;
constexpr int kAttempts = 4;
constexpr int kMostStillTimestamps = 16;
constexpr int kMostCalibrations = 5;

std::vector<host::Dispatch> repeated(const Program& program, int repeats) {
  std::vector<host::Dispatch> dispatches;
  for (int i = 0; i < repeats * program.kernels.size(); ++i)
    program.kernels.encode(i % program.kernels.size(), program.bound, dispatches);
  return dispatches;
}

int64_t workgroups_of_slice(int64_t all, double slices, int64_t least) {
  if (slices <= 1) return all;
  const int64_t count = std::max(static_cast<int64_t>(std::ceil(static_cast<double>(all) / slices)), least);
  // Only past the kernel's end do the spare workgroups of a grid idle.
  return count > backend::kGridWidth ? count - count % backend::kGridWidth : count;
}

}  // namespace

double Program::work() const {
  double sum = 1;
  for (int kernel = 0; kernel < kernels.size(); ++kernel) sum += kernels.work(kernel);
  return sum;
}

Stopwatch::Stopwatch(exec::Context& context, exec::Throughput& throughput, bool in_background)
    : context_(context),
      pacer_(context, throughput),
      in_background_(in_background),
      submit_ms_(in_background ? kBackgroundSubmitMs : kSubmitMs),
      uses_timestamps_(std::ranges::count(context.device->info().features, "timestamp-query") > 0) {}

// Little work may take long, where it leaves most of the GPU idle.
double Stopwatch::guess_ms(const Program& program) const {
  return 2 * pacer_.expected_ms(program.work()) + 2 * kTickMs;
}

double Stopwatch::sample_ms() const {
  return uses_timestamps_ ? kTimestampSampleMs : std::max(kClockSampleMs, kLatenciesOfSample * latency_ms_.value_or(0));
}

int Stopwatch::repeats_for(double expected_ms) const {
  return static_cast<int>(std::clamp<double>(std::ceil(sample_ms() / expected_ms), 1, kMostRepeats));
}

void Stopwatch::warm_up(const Program& program) {
  for (int kernel = 0; kernel < program.kernels.size(); ++kernel) {
    const host::Dispatch first = program.kernels.encode_slice(kernel, program.bound, 0, 1);
    context_.device->submit({&first, 1});
  }
}

Task<double> Stopwatch::time(Program program, double expected_ms, double limit_ms) {
  for (int attempt = 1;; ++attempt) {
    if (!uses_timestamps_ && !latency_ms_) co_await measure_latency();
    const bool used_timestamps = uses_timestamps_;
    const int64_t runs = context_.runs;
    const int repeats = repeats_for(expected_ms);
    co_await submit_all(program, expected_ms, repeats, limit_ms * repeats);
    // A run that comes between spoils only what the host's clock shows.
    if (used_timestamps ? have_timestamps_advanced_ : context_.runs == runs || attempt >= kAttempts)
      co_return std::max(measured_ms_, kTickMs) / repeats;
  }
}

Task<double> Stopwatch::calibrate(Program program) {
  warm_up(program);
  double ms = guess_ms(program);
  for (int turn = 0; turn < kMostCalibrations; ++turn) {
    const double expected = ms;
    ms = co_await time(program, expected, HUGE_VAL);
    if (expected > submit_ms_ ? 2 * ms > expected : 2 * repeats_for(expected) > repeats_for(ms)) break;
  }
  co_return ms;
}

Task<> Stopwatch::run(Program program, double expected_ms) {
  if (expected_ms > submit_ms_) {
    co_await submit_all(program, expected_ms, 1, HUGE_VAL);
  } else {
    context_.device->submit(repeated(program, 1));
  }
}

Task<> Stopwatch::measure_latency() {
  double least = HUGE_VAL;
  // The first wait may be for the work of others.
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double start = context_.device->now();
    co_await work_done(context_.device);
    least = std::min(least, context_.device->now() - start);
  }
  latency_ms_ = least;
  require(!in_background_ || sample_ms() <= kLongestBackgroundSampleMs, "waits take too long to tune unnoticed");
}

Task<> Stopwatch::submit_all(Program program, double expected_ms, int repeats, double limit_ms) {
  measured_ms_ = 0;
  stretch_.reset();
  if (expected_ms <= submit_ms_) {
    const int most = static_cast<int>(std::min<double>(submit_ms_ / expected_ms, repeats));
    for (int left = repeats; left > 0; left -= most) {
      const std::vector<host::Dispatch> dispatches = repeated(program, std::min(left, most));
      co_await submit(dispatches, expected_ms * most, left <= most);
    }
    co_return;
  }
  const int turns = repeats * program.kernels.size();
  for (int turn = 0; turn < turns; ++turn) {
    const int kernel = turn % program.kernels.size();
    const double ms = expected_ms * program.kernels.work(kernel) / program.work();
    const int64_t all = program.kernels.workgroups(kernel);
    const int64_t count = workgroups_of_slice(all, std::ceil(ms / submit_ms_), context_.target.profile->least_slice);
    for (int64_t first = 0; first < all && measured_ms_ < limit_ms; first += count) {
      const host::Dispatch slice =
          program.kernels.encode_slice(kernel, program.bound, first, std::min(count, all - first));
      co_await submit({&slice, 1}, std::min(ms, submit_ms_), turn + 1 == turns && first + count >= all);
    }
  }
}

Task<> Stopwatch::submit(std::span<const host::Dispatch> dispatches, double expected_ms, bool is_last) {
  const std::shared_ptr<host::Device>& device = context_.device;
  double ms = 0;
  if (uses_timestamps_) {
    const auto nanoseconds = std::make_shared<double>();
    Waits done;
    if (const std::optional<host::Ticket> ticket = device->submit_timed(dispatches, {nanoseconds.get(), 1})) {
      done.add({device, *ticket, nanoseconds});
    } else {
      device->submit(dispatches);
    }
    co_await done;
    ms = *nanoseconds / 1e6;
    have_timestamps_advanced_ |= ms > 0;
    uses_timestamps_ = have_timestamps_advanced_ || ++timed_submits_ < kMostStillTimestamps;
  } else {
    if (!stretch_) {
      co_await work_done(device);
      stretch_ = {.started_at = device->now()};
    }
    device->submit(dispatches);
    stretch_->expected_ms += expected_ms;
    if (!is_last && stretch_->expected_ms < sample_ms()) co_return;
    co_await work_done(device);
    ms = std::max(device->now() - std::exchange(stretch_, {})->started_at - latency_ms_.value_or(0), 0.0);
  }
  measured_ms_ += ms;
  busy_ms_ += ms;
}

}  // namespace kiln::tune
