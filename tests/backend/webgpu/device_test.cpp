#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "base/blob.h"
#include "runtime/memory_source.h"
#include "support/counting_device.h"
#include "support/expect_error.h"

namespace kiln::webgpu {
namespace {

using testing::expect_error;

constexpr std::string_view kIncrement = R"(
  @group(0) @binding(0) var<uniform> step: vec4u;
  @group(0) @binding(1) var<storage, read_write> count: array<u32>;
  @compute @workgroup_size(1) fn main() { count[0] += step.x; })";

class NativeDeviceTest : public ::testing::Test {
 protected:
  void finish(host::Ticket ticket) {
    device->wait(ticket);
    ASSERT_TRUE(device->poll(ticket));
  }
  Bytes read(host::BufferId buffer, size_t size) {
    Bytes bytes(size);
    finish(device->read(buffer, bytes));
    return bytes;
  }
  /// A dispatch that adds 1 to the first word of `count`.
  host::Dispatch increment(host::BufferId count) {
    const host::BufferId step = device->create_buffer(16, host::Usage::Uniform);
    device->write(step, Bytes{std::byte{1}});
    const host::PipelineId pipeline = device->create_pipeline(kIncrement, "w");
    const host::GroupId group =
        device->create_group(pipeline, std::vector<host::BufferRange>{{step, 0, 16}, {count, 0, 16}});
    finish(device->await_pipelines({&pipeline, 1}));
    return {pipeline, group, 1, 1};
  }

  std::shared_ptr<host::Device> device = open(/*default_limits=*/true);
};

TEST_F(NativeDeviceTest, HasTheDefaultLimitsWhenAsked) {
  EXPECT_FALSE(device->info().adapter.empty());
  EXPECT_EQ(device->info().max_binding_bytes, 128 << 20);
  EXPECT_EQ(device->info().max_bindings, 8);
}

TEST_F(NativeDeviceTest, BytesComeBackAsTheyWent) {
  // The largest goes round the whole ring of staging buffers.
  Bytes data((37 << 20) + 8);
  std::minstd_rand random(1);
  for (size_t i = 0; i < data.size(); i += 1 + i / 4096) data[i] = static_cast<std::byte>(random());
  const runtime::MemorySource source(data);
  for (const size_t size : {1, 7, 4096, (256 << 10) + 1, (4 << 20) + 2, (37 << 20) + 3}) {
    const host::BufferId buffer = device->create_buffer((size + 3) / 4 * 4, host::Usage::Storage);
    device->write(buffer, std::span(data).first(size));
    EXPECT_EQ(std::memcmp(read(buffer, size).data(), data.data(), size), 0) << size;
    device->write(buffer, source, 5, size);
    EXPECT_EQ(std::memcmp(read(buffer, size).data(), &data[5], size), 0) << size;
    device->destroy_buffer(buffer);
  }
}

TEST_F(NativeDeviceTest, StagingBuffersGoWhenTheyAreNotUsed) {
  const Bytes data(9 << 20, std::byte{7});
  const host::BufferId buffer = device->create_buffer(std::ssize(data), host::Usage::Storage);
  device->write(buffer, data);
  EXPECT_TRUE(read(buffer, data.size()) == data);
  EXPECT_GT(device->staging_bytes(), 0);
  for (int turn = 0; turn < 600 && device->staging_bytes() > 0; ++turn)
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_EQ(device->staging_bytes(), 0);
  EXPECT_TRUE(read(buffer, data.size()) == data);
}

TEST_F(NativeDeviceTest, TimesMoreDispatchesThanAQuerySetHolds) {
  const host::BufferId count = device->create_buffer(16, host::Usage::Storage);
  const std::vector<host::Dispatch> dispatches(2050, increment(count));
  std::vector<double> nanoseconds(dispatches.size(), -1);
  const std::optional<host::Ticket> ticket = device->submit_timed(dispatches, nanoseconds);
  if (!ticket) GTEST_SKIP() << "this adapter has no timestamp queries";
  finish(*ticket);
  EXPECT_GE(*std::min_element(nanoseconds.begin(), nanoseconds.end()), 0);
  EXPECT_GT(*std::max_element(nanoseconds.begin(), nanoseconds.end()), 0);
  EXPECT_EQ(read(count, 2), (Bytes{std::byte{2050 % 256}, std::byte{2050 / 256}}));
}

TEST_F(NativeDeviceTest, FaultsAreErrorsAndLeaveItUsable) {
  expect_error([&] { device->create_buffer(int64_t{1} << 40, host::Usage::Storage); },
               "cannot allocate 1099511627776 bytes");

  const host::PipelineId broken = device->create_pipeline("fn main() { missing(); }", "");
  expect_error([&] { finish(device->await_pipelines({&broken, 1})); }, "missing");
  device->destroy_pipeline(broken);

  const host::BufferId count = device->create_buffer(16, host::Usage::Storage);
  const host::Dispatch good = increment(count);
  expect_error([&] { device->create_group(good.pipeline, std::vector<host::BufferRange>{{count, 0, 16}}); },
               "cannot bind");
  expect_error([&] { device->write(count, Bytes(32)); }, "cannot write");
  expect_error([&] { device->submit(std::vector<host::Dispatch>{{good.pipeline, good.group, 70'000, 1}}); },
               "cannot submit");

  device->submit({&good, 1});
  finish(device->await_work());
  EXPECT_EQ(read(count, 1), Bytes{std::byte{1}});
}

TEST_F(NativeDeviceTest, WritesNothingForAnAbandonedRead) {
  const host::BufferId buffer = device->create_buffer(16, host::Usage::Storage);
  Bytes untouched(16, std::byte{9});
  device->abandon(device->read(buffer, untouched));
  EXPECT_EQ(read(buffer, 16), Bytes(16));
  EXPECT_EQ(untouched, Bytes(16, std::byte{9}));
}

}  // namespace
}  // namespace kiln::webgpu
