#pragma once

#include <span>
#include <string_view>

namespace kiln {

struct DeviceProfile;
struct DeviceOptions;
namespace host {
struct DeviceInfo;
}

/// The values in profile.h, for compiling without a device.
const DeviceProfile& default_profile();
/// Those that any GPU can run.
std::span<const DeviceProfile> gpu_profiles();
/// The one that suits a device best.
const DeviceProfile& profile_for(const host::DeviceInfo& info, const DeviceOptions& options);
/// One of gpu_profiles. An unknown name is an error.
const DeviceProfile& profile_named(std::string_view name);

}  // namespace kiln
