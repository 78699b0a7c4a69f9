#include "backend/webgpu/adapter.h"

#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <optional>

#include "base/error.h"

namespace kiln::webgpu {
namespace {

#ifdef KILN_LAVAPIPE_ICD
constexpr const char* kLavapipe = KILN_LAVAPIPE_ICD;
#else
constexpr const char* kLavapipe = "";
#endif
constexpr const char* kDriversVariable = "VK_DRIVER_FILES";

int preference_for(WGPUAdapterType type) {
  switch (type) {
    case WGPUAdapterType_DiscreteGPU: return 3;
    case WGPUAdapterType_IntegratedGPU: return 2;
    case WGPUAdapterType_CPU: return 0;
    default: return 1;
  }
}

/// Without a handle where there is none.
Adapter best_adapter() {
  const WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                                  .backends = WGPUInstanceBackend_Primary};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  Adapter best{.instance = InstanceHandle(wgpuCreateInstance(&descriptor))};
  std::vector<WGPUAdapter> adapters(wgpuInstanceEnumerateAdapters(best.instance.get(), nullptr, nullptr));
  wgpuInstanceEnumerateAdapters(best.instance.get(), nullptr, adapters.data());

  int best_preference = -1;
  for (WGPUAdapter adapter : adapters) {
    AdapterHandle handle(adapter);
    WGPUAdapterInfo info{};
    wgpuAdapterGetInfo(adapter, &info);
    if (preference_for(info.adapterType) > best_preference) {
      best_preference = preference_for(info.adapterType);
      best.handle = std::move(handle);
      best.name = from_view(info.device);
      best.software = info.adapterType == WGPUAdapterType_CPU;
    }
    wgpuAdapterInfoFreeMembers(info);
  }
  return best;
}

/// The Vulkan loader takes drivers that are not installed only from the environment.
Adapter lavapipe_adapter() {
  const char* const current = std::getenv(kDriversVariable);
  const std::optional<std::string> previous = current ? std::optional<std::string>(current) : std::nullopt;
  ::setenv(kDriversVariable, kLavapipe, 1);
  Adapter adapter = best_adapter();
  if (previous) {
    ::setenv(kDriversVariable, previous->c_str(), 1);
  } else {
    ::unsetenv(kDriversVariable);
  }
  return adapter;
}

}  // namespace

Adapter choose_adapter() {
  static std::mutex environment_mutex;
  const std::lock_guard lock(environment_mutex);
  Adapter adapter = best_adapter();
  const bool user_chose = std::getenv(kDriversVariable) != nullptr;
  if ((!adapter.handle || (adapter.software && !user_chose)) && ::access(kLavapipe, R_OK) == 0) {
    if (Adapter lavapipe = lavapipe_adapter(); lavapipe.handle) return lavapipe;
  }
  if (!adapter.handle) throw NoGpuError("no GPU was found, and no software adapter such as lavapipe either");
  return adapter;
}

}  // namespace kiln::webgpu
