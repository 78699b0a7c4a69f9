#include "backend/webgpu/connection.h"

#include "support/expect_error.h"

namespace kiln::webgpu {
namespace {

TEST(ConnectionTest, ALostDeviceIsAnErrorAndANewOneWorks) {
  constexpr WGPUBufferUsage kUsage = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
  Connection lost(/*default_limits=*/true);
  const BufferHandle from = lost.create_buffer(16, kUsage);
  const BufferHandle to = lost.create_buffer(16, kUsage);
  wgpuDeviceDestroy(lost.device());
  testing::expect_error([&] { lost.submit_copy(from.get(), to.get(), 0, 16); }, "the GPU device was lost");
  testing::expect_error([&] { lost.create_buffer(16, kUsage); }, "the GPU device was lost");
  testing::expect_error([&] { lost.poll(Signal()); }, "the GPU device was lost");

  Connection fresh(/*default_limits=*/true);
  EXPECT_EQ(wgpuBufferGetSize(fresh.create_buffer(16, kUsage).get()), 16);
}

TEST(ConnectionTest, APanicIsALossAndANewDeviceWorks) {
  constexpr WGPUBufferUsage kUsage = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
  for (int turn = 0; turn < 2; ++turn) {
    Connection connection(/*default_limits=*/true);
    const BufferHandle from = connection.create_buffer(16, kUsage);
    const BufferHandle to = connection.create_buffer(16, kUsage);
    const WGPUSubmissionIndex submission = connection.submit_copy(from.get(), to.get(), 0, 16);
    EXPECT_FALSE(connection.is_lost());
    testing::expect_error([&] { connection.call(wgpuBufferGetMappedRange, to.get(), 0, 16); }, "device was lost");
    connection.wait(Signal(), submission);
    testing::expect_error([&] { connection.poll(Signal()); }, "device was lost");
  }
}

}  // namespace
}  // namespace kiln::webgpu
