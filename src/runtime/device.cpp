#include "device/winners.h"
#include "kiln/host.h"
#include "runtime/state.h"

namespace kiln {

Device::State::State(const std::shared_ptr<host::Device>& device, const DeviceOptions& options)
    : context(device, options),
      adapter{.name = device->info().adapter,
              .software = device->info().software,
              .max_binding_bytes = context.target.max_binding_bytes,
              .features = device->info().features} {}

const AdapterInfo& Device::adapter() const { return state_->adapter; }

Device host::adopt(std::shared_ptr<host::Device> device, const DeviceOptions& options) {
  return runtime::Access::make<kiln::Device>(std::move(device), options);
}

bool host::sweep(const kiln::Device& device) { return runtime::context_of(device).buffers->sweep(); }

void host::recall_winners(const kiln::Device& device, std::string_view store) {
  runtime::context_of(device).target.winners->recall(store);
}

std::string host::add_winners_to(const kiln::Device& device, std::string_view store) {
  return runtime::context_of(device).target.winners->added_to(store);
}

void host::on_new_winner(const kiln::Device& device, std::function<void()> notify) {
  runtime::context_of(device).target.winners->on_change = std::move(notify);
}

host::DeviceInfo host::cpu_info() {
  // Bindings still bound how much is fused into one formula.
  return {.adapter = "CPU",
          .software = true,
          .max_binding_bytes = INT32_MAX,
          .max_buffer_bytes = UINT32_MAX,
          .max_bindings = 32,
          .features = {"timestamp-query"},
          .is_cpu = true};
}

Device host::shared_cpu() {
  static std::weak_ptr<kiln::Device::State> shared;
  static Mutex mutex;
  const std::lock_guard lock(mutex);
  if (auto state = shared.lock()) return runtime::Access::handle<kiln::Device>(std::move(state));
  const kiln::Device device = adopt(open_cpu());
  shared = runtime::Access::shared_state(device);
  return device;
}

}  // namespace kiln
