#include "gpu/context.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::gpu {
namespace {

plan::Target target_of(const host::DeviceInfo& info, bool default_limits, int64_t binding_limit) {
  require(binding_limit == 0 || binding_limit >= 256, "expected a binding limit of at least 256 bytes, got ",
          binding_limit);
  // Kernels count elements, which may be bytes, in 32 signed bits.
  constexpr int64_t kIndexableBytes = INT32_MAX;
  plan::Target target;
  if (!default_limits)
    target = {.max_binding_bytes = kIndexableBytes, .max_bindings = INT32_MAX, .max_workgroup_bytes = INT32_MAX};
  if (binding_limit > 0) target.max_binding_bytes = std::min(target.max_binding_bytes, binding_limit);
  // SwiftShader takes seconds to compile a kernel with barriers. At the default limits it stands in for a real GPU.
  target.avoids_barriers = !default_limits && info.software && info.adapter.find("swiftshader") != std::string::npos;
  target.max_binding_bytes =
      std::min({target.max_binding_bytes, info.max_binding_bytes, info.max_buffer_bytes}) / 256 * 256;
  target.max_bindings = std::min(target.max_bindings, info.max_bindings);
  target.max_workgroup_bytes = std::min(target.max_workgroup_bytes, info.max_workgroup_bytes);
  target.is_cpu = info.is_cpu;
  if (target.max_workgroup_bytes >= 32 << 10) target.matrices = {info.matrix_side, info.subgroup_size};
  return target;
}

BufferLimits limits_of(const host::DeviceInfo& info, const plan::Target& target, bool is_capped) {
  // WebGPU's default for a buffer is twice that for a binding. Offsets into one have 32 bits.
  const int64_t most = is_capped ? 2 * target.max_binding_bytes : UINT32_MAX;
  return {.binding = target.max_binding_bytes, .buffer = std::min(info.max_buffer_bytes, most) / 256 * 256};
}

}  // namespace

Context::Context(const std::shared_ptr<host::Device>& device, bool default_limits, bool poison_buffers,
                 int64_t binding_limit)
    : device(device),
      target(target_of(device->info(), default_limits, binding_limit)),
      buffers(std::make_shared<BufferPool>(
          device, limits_of(device->info(), target, default_limits || binding_limit > 0), poison_buffers)),
      pipelines(device) {}

}  // namespace kiln::gpu
