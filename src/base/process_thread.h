#pragma once

#include <unistd.h>

#include <thread>

namespace kiln {

/// A thread that a forked process, as of Python's multiprocessing, can let go of: only the parent has it.
class ProcessThread {
 public:
  ProcessThread() = default;
  explicit ProcessThread(std::thread thread) : thread_(std::move(thread)) {}

  bool is_inherited() const { return process_ != ::getpid(); }
  /// Does nothing where there is no thread.
  void join() {
    if (!thread_.joinable()) return;
    if (is_inherited()) {
      // The handle leads to a stack that another thread may have by now.
      new (&thread_) std::thread();
    } else {
      thread_.join();
    }
  }

 private:
  std::thread thread_;
  pid_t process_ = ::getpid();
};

}  // namespace kiln
