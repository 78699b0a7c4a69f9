#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "base/waits.h"

// A page can neither block nor keep its thread for long, so all that waits or takes long is a coroutine:
//
//   Task<int> count(Device& device) {
//     const int some = co_await count_some(device);  // another task
//     co_await work_done(device);                    // requests to a device
//     co_await Yield();                              // a place where the host may take its thread back
//     co_return some + 1;
//   }
//
// A task does nothing until it is awaited or resumed, and what it takes by reference must outlive it. An error surfaces
// at the co_await. Other tasks may run during any co_await, also on the same session.
//
// Where a catch leads back into its try, put a Yield or a wait between them, or LLVM's WebAssembly code skips the
// catch.
namespace kiln {

struct Yield {};

/// Why a task has stopped.
struct Suspension {
  enum class Kind : uint8_t { Done, Yield, Wait };

  Kind kind = Kind::Done;
  /// What must be done before it can go on. Null where it may be resumed at once.
  const Waits::Request* request = nullptr;
};

template <class Result = void>
class Task;

/// The part of a task's promise that does not depend on its result. Its code is out of line, since every coroutine
/// would otherwise hold a copy.
class Promise {
 public:
  struct Awaiter : std::suspend_always {
    void await_resume() const { promise.rethrow(); }
    Promise& promise;
  };
  template <class Result>
  struct TaskAwaiter : std::suspend_always {
    Result await_resume() const { return task.take(); }
    Task<Result>& task;
  };

  Promise() = default;
  Promise(const Promise&) = delete;
  Promise& operator=(const Promise&) = delete;
  ~Promise();

  std::suspend_always initial_suspend() noexcept { return {}; }
  std::suspend_always final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept;

  std::suspend_always await_transform(Yield /*yield*/) noexcept { return {}; }
  Awaiter await_transform(Waits& waits) noexcept {
    waits_ = &waits;
    return {{}, *this};
  }
  Awaiter await_transform(Waits&& waits) noexcept { return await_transform(waits); }
  template <class Result>
  TaskAwaiter<Result> await_transform(Task<Result>&& task) noexcept {
    child_ = task.promise_;
    return {{}, task};
  }

  Suspension resume() noexcept;
  /// Throws, once, what the coroutine or its latest wait has failed with.
  void rethrow();

  std::coroutine_handle<> handle;

 private:
  Promise* child_ = nullptr;
  Waits* waits_ = nullptr;
  std::exception_ptr error_;
};

/// A task, whatever its result. Destroying one that is unfinished abandons it, and destroys its locals.
class AnyTask {
 public:
  AnyTask(AnyTask&& other) noexcept : promise_(std::exchange(other.promise_, nullptr)) {}
  ~AnyTask();

  /// Runs up to the next Yield or wait, or to the end, where it throws if the task has failed. Not after that.
  Suspension resume();

 protected:
  friend Promise;
  explicit AnyTask(Promise& promise) noexcept : promise_(&promise) {}
  void finish();

  Promise* promise_;
};

template <class Result>
struct ResultPromise : Promise {
  void return_value(Result&& value) { result.emplace(std::move(value)); }
  void return_value(const Result& value) { result.emplace(value); }
  Result take() { return std::move(*result); }

  std::optional<Result> result;
};

template <>
struct ResultPromise<void> : Promise {
  void return_void() noexcept {}
  void take() {}
};

template <class Result>
class [[nodiscard]] Task : public AnyTask {
 public:
  struct promise_type : ResultPromise<Result> {
    Task get_return_object() noexcept {
      this->handle = std::coroutine_handle<promise_type>::from_promise(*this);
      return Task(*this);
    }
  };

  /// Once, after it has finished.
  Result take() {
    promise_->rethrow();
    return static_cast<promise_type*>(promise_)->take();
  }
  /// Runs it to its end, and blocks where it must wait.
  Result get() {
    finish();
    return take();
  }

 private:
  explicit Task(Promise& promise) noexcept : AnyTask(promise) {}
};

}  // namespace kiln
