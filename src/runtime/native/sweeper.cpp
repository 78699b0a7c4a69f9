#include "runtime/native/sweeper.h"

#include <condition_variable>
#include <set>
#include <thread>

#include "runtime/state.h"

namespace kiln::runtime {
namespace {

constexpr std::chrono::milliseconds kInterval{1500};

class Sweeper {
 public:
  void add(const std::shared_ptr<gpu::BufferPool>& pool) { pools_.insert(pool); }

 private:
  void sweep_until(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock asleep(mutex);
    std::condition_variable_any alarm;
    while (!alarm.wait_for(asleep, stop, kInterval, [&] { return stop.stop_requested(); })) {
      const Lock lock;
      std::erase_if(pools_, [](const std::weak_ptr<gpu::BufferPool>& weak) {
        const std::shared_ptr<gpu::BufferPool> pool = weak.lock();
        if (pool) pool->sweep();
        return !pool;
      });
    }
  }

  std::set<std::weak_ptr<gpu::BufferPool>, std::owner_less<>> pools_;
  std::jthread thread_{[this](const std::stop_token& stop) { sweep_until(stop); }};
};

}  // namespace

void keep_swept(const Device& device) {
  const Lock lock;
  static Sweeper sweeper;
  sweeper.add(context_of(device).buffers);
}

}  // namespace kiln::runtime
