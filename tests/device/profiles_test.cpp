#include <gtest/gtest.h>

#include "device/target.h"
#include "kiln/device.h"

namespace kiln {
namespace {

std::string_view chosen(const host::DeviceInfo& info, const DeviceOptions& options = {}) {
  return target_of(info, options).profile->name;
}

TEST(Profiles, AnUnknownGpuGetsTheDefault) { EXPECT_EQ(chosen({.adapter = "unheard of"}), default_profile().name); }

TEST(Profiles, TheCpuKeepsItsOwnAtAnyLimits) {
  EXPECT_EQ(chosen(host::cpu_info()), "cpu");
  EXPECT_EQ(chosen(host::cpu_info(), {.default_limits = true}), "cpu");
}

TEST(Profiles, SwiftShaderStandsInForAGpuAtTheDefaultLimits) {
  const host::DeviceInfo info{.adapter = "google swiftshader", .software = true};
  EXPECT_EQ(chosen(info), "swiftshader");
  EXPECT_EQ(chosen(info, {.default_limits = true}), default_profile().name);
}

}  // namespace
}  // namespace kiln
