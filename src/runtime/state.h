#pragma once

#include <deque>

#include "base/mutex.h"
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
  Mutex backlog_mutex;
};

/// Its `storage` is an exec::Buffer. Reading or uploading it adds the copy that it lacked.
struct Tensor::State {
  onnx::LiveTensor live;
  runtime::Status status;
  /// For all but the type and shape, which never change.
  Mutex mutex;
};

namespace runtime {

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
    return Handle(std::make_shared<typename Handle::State>(std::forward<Args>(args)...));
  }
};

inline exec::Context& context_of(const Device& device) { return Access::state(device).context; }
// Copies, since another thread may be reading the tensor back.
onnx::LiveTensor live_of(const Tensor& tensor);
Status status_of(const Tensor& tensor);
/// Gives it its bytes on the host. Fails if a run that it comes from has.
Task<> read(const Tensor& tensor);

}  // namespace runtime
}  // namespace kiln
