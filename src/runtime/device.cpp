#include "kiln/host.h"
#include "runtime/state.h"

namespace kiln {

Device::State::State(const std::shared_ptr<host::Device>& device, const DeviceOptions& options)
    : context(device, options.default_limits, options.poison_buffers, options.binding_limit),
      adapter{.name = device->info().adapter,
              .software = device->info().software,
              .max_binding_bytes = context.target.max_binding_bytes,
              .features = device->info().features} {}

const AdapterInfo& Device::adapter() const { return state_->adapter; }

Device host::adopt(std::shared_ptr<host::Device> device, const DeviceOptions& options) {
  return runtime::Access::make<kiln::Device>(std::move(device), options);
}

}  // namespace kiln
