#include "base/task.h"

#include <random>

#include "base/error.h"
#include "support/counting_device.h"
#include "support/expect_error.h"

namespace kiln::testing {
namespace {

using Kind = Suspension::Kind;

class TaskTest : public ::testing::Test {
 protected:
  /// The leaves of a full binary tree, with a suspension at each and an error at the leaf `failing_leaf`.
  Task<int> count_leaves(int depth) {
    const std::shared_ptr<int> local = alive;
    if (depth > 0) {
      const int left = co_await count_leaves(depth - 1);
      co_return left + co_await count_leaves(depth - 1);
    }
    if (++leaves % 2 == 0) {
      co_await Yield();
    } else {
      co_await work_done(device);
    }
    require(leaves != failing_leaf, "leaf ", leaves);
    co_return 1;
  }

  Task<std::string> error_of(Task<int> task) {
    try {
      co_await std::move(task);
    } catch (const Error& error) {
      co_return error.what();
    }
    co_return "none";
  }

  std::shared_ptr<CountingDevice> device = std::make_shared<CountingDevice>();
  std::shared_ptr<int> alive = std::make_shared<int>();
  int leaves = 0;
  int failing_leaf = 0;
};

TEST_F(TaskTest, StopsAtEachYieldAndWaitOfTheTasksWithin) {
  device->is_slow = true;
  Task<int> task = count_leaves(1);
  EXPECT_EQ(leaves, 0);
  EXPECT_EQ(task.resume().kind, Kind::Wait);
  const Suspension waiting = task.resume();
  ASSERT_NE(waiting.request, nullptr);
  device->wait(waiting.request->ticket);
  EXPECT_EQ(task.resume().kind, Kind::Yield);
  EXPECT_EQ(task.resume().kind, Kind::Done);
  EXPECT_EQ(task.take(), 2);
}

TEST_F(TaskTest, AnErrorSurfacesAtTheAwait) {
  failing_leaf = 3;
  EXPECT_EQ(error_of(count_leaves(3)).get(), "leaf 3");
  EXPECT_EQ(error_of(count_leaves(3)).get(), "none");
  device->fails_polls = true;
  EXPECT_EQ(error_of(count_leaves(3)).get(), "the GPU device was lost");
  expect_error([&] { count_leaves(3).get(); }, "the GPU device was lost");
}

TEST_F(TaskTest, AbandoningItAnywhereLeavesNothing) {
  std::mt19937 random(15);
  for (int round = 0; round < 50; ++round) {
    {
      Task<int> task = count_leaves(5);
      for (auto steps = random() % 32; steps > 0; --steps) ASSERT_NE(task.resume().kind, Kind::Done);
    }
    EXPECT_EQ(alive.use_count(), 1);
    EXPECT_EQ(device->live_tickets, 0);
  }
}

Task<int> one() { co_return 1; }

Task<int> sum_of_ones(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) sum += co_await one();
  co_return sum;
}

TEST_F(TaskTest, ALongLoopOfAwaitsTakesNoStack) { EXPECT_EQ(sum_of_ones(300'000).get(), 300'000); }

}  // namespace
}  // namespace kiln::testing
