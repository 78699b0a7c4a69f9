#include "api/native/background_thread.h"

#include "api/guard.h"

namespace kiln::api {
namespace {

using runtime::Access;

/// A mutex is not fair, so a thread that took it again at once could keep a run waiting for many steps.
constexpr std::chrono::microseconds kPause{200};

std::shared_ptr<Candidate> active_candidate(const Session::State& session) {
  return session.guard ? session.guard->active : nullptr;
}

}  // namespace

void BackgroundThread::start(const Session& session) {
  const auto lock = runtime::lock(session);
  if (!host::has_background_work(session)) return;
  Session::State& state = Access::state(session);
  if (!state.background_thread) state.background_thread = std::make_shared<BackgroundThread>(state);
  BackgroundThread& self = *state.background_thread;
  if (self.is_working_) return;
  self.thread_.join();
  self.thread_ = ProcessThread(std::thread(&BackgroundThread::work, &self));
  self.is_working_ = true;
}

void BackgroundThread::finish(const Session& session) {
  Session::State& state = Access::state(session);
  Lock lock(state.mutex);
  start(session);
  if (!state.background_thread) return;
  BackgroundThread& self = *state.background_thread;
  ++self.waiting_callers_;
  self.changed_.wait(lock, [&] { return !self.is_working_; });
  --self.waiting_callers_;
}

BackgroundThread::~BackgroundThread() {
  {
    const Lock lock(session_.mutex);
    is_closing_ = true;
  }
  thread_.join();
}

void BackgroundThread::work() {
  Lock lock(session_.mutex);
  while (!is_closing_ && do_next_task(lock)) {
  }
  is_working_ = false;
  changed_.notify_all();
}

bool BackgroundThread::do_next_task(Lock& lock) {
  // Outlives the task, also after a fallback.
  const std::shared_ptr<Candidate> candidate = active_candidate(session_);
  Session::State& worker = candidate ? Access::state(candidate->session) : session_;
  if (worker.background.empty()) return false;
  Task<> task = worker.next_in_background();
  try {
    while (!is_closing_ && active_candidate(session_) == candidate) {
      const Suspension suspension = session_.drivers > 0 ? Suspension{Suspension::Kind::Yield} : task.resume();
      if (suspension.kind == Suspension::Kind::Done) break;
      pause(lock, suspension.request);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the plan at hand goes on serving
  }
  return true;
}

void BackgroundThread::pause(Lock& lock, const Waits::Request* request) {
  // Unless a caller waits anyway, the device is polled, so that releasing the session never waits for it.
  const bool blocks = request != nullptr && waiting_callers_ > 0;
  lock.unlock();
  const std::unique_ptr<Lock, void (*)(Lock*)> relock(&lock, [](Lock* unlocked) { unlocked->lock(); });
  if (blocks) {
    request->device->wait(request->ticket);
  } else {
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace kiln::api
