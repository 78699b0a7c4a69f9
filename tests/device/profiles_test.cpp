#include <gtest/gtest.h>

#include "device/profile.h"
#include "device/target.h"
#include "kiln/device.h"
#include "kiln/error.h"

namespace kiln {
namespace {

std::string_view chosen(const host::DeviceInfo& info, const DeviceOptions& options = {}) {
  return target_of(info, options).profile->name;
}

TEST(Profiles, AnAdapterGetsItsFamilys) {
  // As browsers name them, with vendor and architecture, and as drivers do.
  const std::pair<const char*, std::string_view> adapters[] = {
      {"nvidia ampere", "nvidia"},
      {"NVIDIA GeForce RTX 4060 Laptop GPU", "nvidia"},
      {"apple metal-3", "apple"},
      {"Apple M1", "apple"},
      {"intel gen-12lp", "intel"},
      {"Intel(R) Iris(R) Xe Graphics", "intel"},
      {"amd rdna-3", "amd"},
      {"samsung rdna-2", "amd"},
      {"AMD Radeon Graphics (RADV RENOIR)", "amd"},
      {"qualcomm adreno-7xx", "adreno"},
      {"Turnip Adreno (TM) 740", "adreno"},
      {"arm valhall", "mali"},
      {"Mali-G720-Immortalis MC12", "mali"},
      {"img-tec rogue", "portable"},
      {"a swarm of cores", "portable"},
      {"unnamed adapter", "portable"},
      {"", "portable"},
  };
  for (const auto& [adapter, profile] : adapters) EXPECT_EQ(chosen({.adapter = adapter}), profile) << adapter;
}

TEST(Profiles, ASoftwareAdapterIsNotTakenForItsMakersGpu) {
  EXPECT_EQ(chosen({.adapter = "llvmpipe (LLVM 21.1.8, 256 bits)", .software = true}), "software");
  EXPECT_EQ(chosen({.adapter = "Intel CPU driver", .software = true}), "software");
}

TEST(Profiles, AnUnknownNameIsAnErrorThatListsThem) {
  EXPECT_EQ(profile_named("mali").name, "mali");
  try {
    profile_named("Voodoo");
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).ends_with("software, portable, got \"Voodoo\"")) << error.what();
  }
}

TEST(Profiles, TheCpuKeepsItsOwnAtAnyLimits) {
  EXPECT_EQ(chosen(host::cpu_info()), "cpu");
  EXPECT_EQ(chosen(host::cpu_info(), {.default_limits = true}), "cpu");
}

TEST(Profiles, SwiftShaderStandsInForAGpuAtTheDefaultLimits) {
  const host::DeviceInfo info{.adapter = "google swiftshader", .software = true};
  EXPECT_EQ(chosen(info), "swiftshader");
  EXPECT_EQ(chosen(info, {.default_limits = true}), "portable");
}

}  // namespace
}  // namespace kiln
