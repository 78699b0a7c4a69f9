#include "exec/context.h"

#include <algorithm>

#include "backend/cpu/lower/lower.h"
#include "backend/wgsl/shader.h"
#include "base/error.h"

namespace kiln::exec {
namespace {

plan::Target target_of(const host::DeviceInfo& info, const DeviceOptions& options) {
  require(options.binding_limit == 0 || options.binding_limit >= 256,
          "expected a binding limit of at least 256 bytes, got ", options.binding_limit);
  // Kernels count elements, which may be bytes, in 32 signed bits.
  constexpr int64_t kIndexableBytes = INT32_MAX;
  plan::Target target;
  if (!options.default_limits)
    target = {.max_binding_bytes = kIndexableBytes, .max_bindings = INT32_MAX, .max_workgroup_bytes = INT32_MAX};
  if (options.binding_limit > 0) target.max_binding_bytes = std::min(target.max_binding_bytes, options.binding_limit);
  // SwiftShader takes seconds to compile a kernel with barriers. At the default limits it stands in for a real GPU.
  target.avoids_barriers =
      !options.default_limits && info.software && info.adapter.find("swiftshader") != std::string::npos;
  target.max_binding_bytes =
      std::min({target.max_binding_bytes, info.max_binding_bytes, info.max_buffer_bytes}) / 256 * 256;
  target.max_bindings = std::min(target.max_bindings, info.max_bindings);
  target.max_workgroup_bytes = std::min(target.max_workgroup_bytes, info.max_workgroup_bytes);
  target.is_cpu = info.is_cpu;
  target.has_low_thresholds = options.low_thresholds;
  if (target.max_workgroup_bytes >= 32 << 10) target.matrices = {info.matrix_side, info.subgroup_size};
  return target;
}

BufferLimits limits_of(const host::DeviceInfo& info, const plan::Target& target, bool is_capped) {
  // WebGPU's default for a buffer is twice that for a binding. Offsets into one have 32 bits.
  const int64_t most = is_capped ? 2 * target.max_binding_bytes : UINT32_MAX;
  return {.binding = target.max_binding_bytes, .buffer = std::min(info.max_buffer_bytes, most) / 256 * 256};
}

}  // namespace

Context::Context(const std::shared_ptr<host::Device>& device, const DeviceOptions& options)
    : device(device),
      target(target_of(device->info(), options)),
      generator(device->info().is_cpu ? cpu::kGenerator : wgsl::kGenerator),
      buffers(std::make_shared<BufferPool>(
          device, limits_of(device->info(), target, options.default_limits || options.binding_limit > 0),
          options.poison_buffers)),
      pipelines(device) {}

}  // namespace kiln::exec
