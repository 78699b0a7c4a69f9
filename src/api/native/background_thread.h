#pragma once

#include <condition_variable>

#include "base/process_thread.h"
#include "runtime/session.h"

namespace kiln::api {

/// Does a session's background work, on a thread that lasts while there is any.
class BackgroundThread {
 public:
  /// Has the session's work begin, if it has any.
  static void start(const Session& session);
  /// Returns once it has none. The caller does not hold the session's lock.
  static void finish(const Session& session);

  /// `session` is the one that the caller holds, and owns this.
  explicit BackgroundThread(Session::State& session) : session_(session) {}
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  /// Abandons the task at hand.
  ~BackgroundThread();

 private:
  using Lock = std::unique_lock<RecursiveMutex>;

  void work();
  /// False if there was no task.
  bool do_next_task(Lock& lock);
  /// Lets go of the lock between two steps.
  void pause(Lock& lock, const Waits::Request* request);

  Session::State& session_;
  ProcessThread thread_;
  // These are under the session's lock.
  std::condition_variable_any changed_;
  bool is_working_ = false;
  bool is_closing_ = false;
  int waiting_callers_ = 0;
};

}  // namespace kiln::api
