#include "api/native/sweeper.h"

#include <condition_variable>
#include <set>
#include <thread>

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

  /// Under the Lock.
  void add(const std::shared_ptr<exec::BufferPool>& pool) { pools_.insert(pool); }

 private:
  /// False once the process is ending.
  bool sleep() {
    std::unique_lock lock(mutex_);
    return !wake_.wait_for(lock, kInterval, [this] { return closing_; });
  }

  void sweep() {
    while (sleep()) {
      const runtime::Lock lock;
      std::erase_if(pools_, [](const std::weak_ptr<exec::BufferPool>& weak) {
        const std::shared_ptr<exec::BufferPool> pool = weak.lock();
        if (pool) pool->sweep();
        return !pool;
      });
    }
  }

  std::set<std::weak_ptr<exec::BufferPool>, std::owner_less<>> pools_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool closing_ = false;
  std::thread thread_{[this] { sweep(); }};
};

}  // namespace

void keep_swept(const Device& device) {
  const runtime::Lock lock;
  static Sweeper sweeper;
  sweeper.add(runtime::context_of(device).buffers);
}

}  // namespace kiln::api
