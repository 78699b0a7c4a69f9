#include "device/target.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "kiln/device.h"

namespace kiln {

Target target_of(const host::DeviceInfo& info, const DeviceOptions& options) {
  require(options.binding_limit == 0 || options.binding_limit >= 256,
          "expected a binding limit of at least 256 bytes, got ", options.binding_limit);
  // Kernels count elements, which may be bytes, in 32 signed bits.
  constexpr int64_t kIndexableBytes = INT32_MAX;
  // What the templates on subgroup matrices need at least.
  constexpr int kMatrixWorkgroupBytes = 32 << 10;
  constexpr int kMatrixThreads = 256;
  constexpr int kCompatibilityThreads = 128;
  Target target;
  if (!has_default_limits(options)) {
    target = {.max_binding_bytes = kIndexableBytes,
              .max_bindings = INT32_MAX,
              .max_workgroup_bytes = INT32_MAX,
              .max_threads = INT32_MAX};
    const auto has = [&](std::string_view name) { return std::ranges::count(info.features, name) > 0; };
    target.features = {.halves = has("shader-f16"),
                       .byte_dots = has("packed_4x8_integer_dot_product"),
                       .subgroups = has("subgroups") && has("subgroup_id")};
  }
  if (options.binding_limit > 0) target.max_binding_bytes = std::min(target.max_binding_bytes, options.binding_limit);
  target.max_binding_bytes =
      std::min({target.max_binding_bytes, info.max_binding_bytes, info.max_buffer_bytes}) / 256 * 256;
  target.max_bindings = std::min(target.max_bindings, info.max_bindings);
  if (options.compatibility_limits) target.max_threads = kCompatibilityThreads;
  target.max_workgroup_bytes = std::min(target.max_workgroup_bytes, info.max_workgroup_bytes);
  target.max_threads = std::min(target.max_threads, static_cast<int>(std::bit_floor<unsigned>(info.max_threads)));
  if (target.max_workgroup_bytes >= kMatrixWorkgroupBytes && target.max_threads >= kMatrixThreads)
    target.matrices = {info.matrix_side, info.subgroup_size};
  target.profile = &profile_for(info, options);
  target.options = options;
  return target;
}

}  // namespace kiln
