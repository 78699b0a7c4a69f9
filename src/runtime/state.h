#pragma once

#include <deque>
#include <mutex>

#include "exec/context.h"
#include "kiln/kiln.h"
#include "onnx/trace/tracer.h"
#include "runtime/status.h"

// What lies behind the public handles. A session's is in session.h.
namespace kiln {

struct Device::State {
  State(const std::shared_ptr<host::Device>& device, const DeviceOptions& options);

  exec::Context context;
  AdapterInfo adapter;
  /// For hosts that block: the ends of the latest runs, the oldest first.
  std::deque<Waits> backlog;
};

/// Its `storage` is an exec::Buffer. Reading or uploading it adds the copy that it lacked.
struct Tensor::State {
  onnx::LiveTensor live;
  runtime::Status status;
};

namespace runtime {

/// Held around all use of Expr and of the exec folder, neither of which is thread-safe, and never while waiting.
class Lock {
 public:
  Lock() : guard_(mutex()) {}

 private:
  static std::recursive_mutex& mutex() {
    static auto* const mutex = new std::recursive_mutex;  // never destroyed, since a static handle may outlive it
    return *mutex;
  }
  std::lock_guard<std::recursive_mutex> guard_;
};

/// Shares an object that is destroyed under the lock, whichever thread lets go of it last.
template <class T, class... Args>
std::shared_ptr<T> make_guarded(Args&&... args) {
  const Lock lock;
  return {new T(std::forward<Args>(args)...), [](const T* object) {
            const Lock lock;
            delete object;
          }};
}

struct Access {
  template <class Handle>
  static Handle::State& state(const Handle& handle) {
    return *handle.state_;
  }
  template <class Handle>
  static const std::shared_ptr<typename Handle::State>& shared_state(const Handle& handle) {
    return handle.state_;
  }
  template <class Handle>
  static Handle handle(std::shared_ptr<typename Handle::State> state) {
    return Handle(std::move(state));
  }
  template <class Handle, class... Args>
  static Handle make(Args&&... args) {
    return Handle(make_guarded<typename Handle::State>(std::forward<Args>(args)...));
  }
};

inline exec::Context& context_of(const Device& device) { return Access::state(device).context; }
inline onnx::LiveTensor& live_of(const Tensor& tensor) { return Access::state(tensor).live; }
inline Status& status_of(const Tensor& tensor) { return Access::state(tensor).status; }

}  // namespace runtime
}  // namespace kiln
