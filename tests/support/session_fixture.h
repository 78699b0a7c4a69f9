#pragma once

#include "kiln/host.h"
#include "support/counting_device.h"
#include "support/expect_error.h"
#include "support/small_models.h"

namespace kiln::testing {

/// Gives a test a device of its own, and checks that it leaves nothing behind on it.
class SessionFixture : public ::testing::Test {
 protected:
  Session open(const SmallModel& model) const { return Session(model.source(), options); }
  const Device& device() const { return *options.device; }

  void TearDown() override {
    options.device.reset();
    calls->expect_nothing_live();
  }

  std::shared_ptr<CountingDevice> calls = std::make_shared<CountingDevice>();
  SessionOptions options{.device = host::adopt(calls)};
};

}  // namespace kiln::testing
