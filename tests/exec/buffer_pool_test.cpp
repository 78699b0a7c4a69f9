#include "exec/buffer_pool.h"

#include <algorithm>
#include <random>

#include "support/counting_device.h"
#include "support/read_buffer.h"

namespace kiln::exec {
namespace {

class BufferPoolTest : public ::testing::Test {
 protected:
  std::shared_ptr<BufferPool> make_pool(bool poisons = false) {
    return std::make_shared<BufferPool>(device, BufferLimits{100'000'000, 200'000'000}, poisons);
  }
  void TearDown() override { device->expect_nothing_live(); }

  std::shared_ptr<testing::CountingDevice> device = std::make_shared<testing::CountingDevice>();
};

TEST_F(BufferPoolTest, HandsOutTheSameBuffersWhateverTheOrderOfRelease) {
  const auto pool = make_pool();
  std::vector<BufferRef> held{pool->acquire(1000), pool->acquire(1000), pool->acquire(1000)};
  const std::vector serials{held[0]->serial, held[1]->serial, held[2]->serial};
  for (const int i : {1, 2, 0}) held[i].reset();
  for (int i = 0; i < 3; ++i) EXPECT_EQ((held[i] = pool->acquire(992))->serial, serials[i]);
  EXPECT_EQ(device->made.buffers, 3);
}

TEST_F(BufferPoolTest, SizeClassesWasteLittleAndStayWithinTheLimit) {
  const auto pool = make_pool();
  std::mt19937 random(1);
  for (int i = 0; i < 1000; ++i) {
    const int64_t size = padded_size((random() % 100'000'000) >> (random() % 24));
    const int64_t capacity = pool->size_class(size);
    EXPECT_GE(capacity, size);
    EXPECT_LE(capacity, std::min<int64_t>(size + (size < 65536 ? size : size / 8) + 256, 100'000'000));
    EXPECT_EQ(pool->size_class(capacity), capacity);
  }
}

TEST_F(BufferPoolTest, StaysBoundedWhileSizesKeepChanging) {
  const auto pool = make_pool();
  for (int64_t size = 1 << 16; size <= 8 << 20; size += 1 << 16) pool->acquire(size);
  EXPECT_LE(pool->held_bytes(), 32 << 20);

  std::vector<BufferRef> many(1500);
  for (BufferRef& buffer : many) buffer = pool->acquire(16);
  many.clear();
  EXPECT_LE(device->live.buffers, 1024);
}

TEST_F(BufferPoolTest, PoisonsFreshAndReusedBuffers) {
  const auto pool = make_pool(/*poisons=*/true);
  for (int round = 0; round < 2; ++round) {
    const BufferRef buffer = pool->acquire(16);
    EXPECT_EQ(testing::read_buffer(*buffer, 16).get(), Bytes(16, std::byte{0xff}));
    device->write(buffer->id, std::vector<std::byte>(16));
  }
  EXPECT_EQ(device->made.buffers, 1);
}

TEST_F(BufferPoolTest, LeavesAForeignBufferToItsOwner) {
  const host::BufferId id = device->create_buffer(16, host::Usage::Storage);
  make_pool()->wrap(id, 16);
  EXPECT_EQ(device->live.buffers, 1);
  device->destroy_buffer(id);
}

}  // namespace
}  // namespace kiln::exec
