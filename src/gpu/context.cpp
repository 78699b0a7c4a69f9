#include "gpu/context.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::gpu {
namespace {

plan::Target target_of(const host::DeviceInfo& info, bool default_limits) {
  // Kernels count elements, which may be bytes, in 32 signed bits.
  constexpr int64_t kIndexableBytes = INT32_MAX;
  plan::Target target;
  if (!default_limits)
    target = {.max_binding_bytes = kIndexableBytes, .max_bindings = INT32_MAX, .max_workgroup_bytes = INT32_MAX};
  target.max_binding_bytes =
      std::min({target.max_binding_bytes, info.max_binding_bytes, info.max_buffer_bytes}) / 16 * 16;
  target.max_bindings = std::min(target.max_bindings, info.max_bindings);
  target.max_workgroup_bytes = std::min(target.max_workgroup_bytes, info.max_workgroup_bytes);
  return target;
}

}  // namespace

Context::Context(const std::shared_ptr<host::Device>& device, bool default_limits, bool poison_buffers)
    : device(device),
      target(target_of(device->info(), default_limits)),
      buffers(std::make_shared<BufferPool>(device, target.max_binding_bytes, poison_buffers)),
      pipelines(device) {}

void Context::check_size(std::string_view name, int64_t bytes) const {
  require(bytes >= 0 && bytes <= target.max_binding_bytes, "tensor \"", name, "\" takes ", bytes,
          " bytes, but this device can bind at most ", target.max_binding_bytes);
}

}  // namespace kiln::gpu
