#include "api/native/sweeper.h"

#include <condition_variable>
#include <set>

#include "base/process_thread.h"
#include "runtime/state.h"

namespace kiln::api {
namespace {

constexpr std::chrono::milliseconds kInterval{1500};

class Sweeper {
 public:
  Sweeper() = default;
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;
  ~Sweeper() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  bool is_inherited() const { return thread_.is_inherited(); }

  void add(const std::shared_ptr<exec::BufferPool>& pool) {
    const std::lock_guard lock(mutex_);
    pools_.insert(pool);
  }

 private:
  using Pools = std::set<std::weak_ptr<exec::BufferPool>, std::owner_less<>>;

  /// The pools to sweep after the interval, or nothing once the process is ending.
  std::optional<Pools> sleep() {
    std::unique_lock lock(mutex_);
    if (wake_.wait_for(lock, kInterval, [this] { return closing_; })) return std::nullopt;
    std::erase_if(pools_, [](const auto& pool) { return pool.expired(); });
    return pools_;
  }

  void sweep() {
    while (const std::optional<Pools> pools = sleep()) {
      for (const std::weak_ptr<exec::BufferPool>& weak : *pools) {
        if (const std::shared_ptr<exec::BufferPool> pool = weak.lock()) pool->sweep();
      }
    }
  }

  Pools pools_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool closing_ = false;
  ProcessThread thread_{std::thread([this] { sweep(); })};
};

}  // namespace

void keep_swept(const Device& device) {
  // In a forked process, its condition variable would wait for ever for the thread that slept on it.
  const auto close = [](Sweeper* sweeper) {
    if (!sweeper->is_inherited()) delete sweeper;
  };
  static const std::unique_ptr<Sweeper, decltype(close)> sweeper(new Sweeper);
  sweeper->add(runtime::context_of(device).buffers);
}

}  // namespace kiln::api
