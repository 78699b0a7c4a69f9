// `make test` also runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <thread>

#include "backend/cpu/run/team.h"
#include "support/sessions.h"

namespace kiln::testing {
namespace {

TEST(TeamTest, EachTaskRunsOnceAndSeesTheRoundBefore) {
  constexpr int kThreads = 5;
  cpu::Team team;
  std::vector<std::thread> helpers;
  for (int thread = 1; thread < kThreads; ++thread) helpers.emplace_back([&team, thread] { team.serve(thread); });
  // Plain memory, which only the team's own ordering protects.
  std::vector<int> before(97);
  std::vector<int> after(97);
  std::vector<int> runs(97);
  std::vector<int> expected_runs(97);
  for (int round = 0; round < 3000; ++round) {
    const int count = round % 98;
    const int threads = 1 + round % (kThreads + 1);
    std::ranges::fill(before, round);
    team.share(count, threads, [&](int thread, cpu::Team::Tasks& tasks) {
      EXPECT_LT(thread, threads);
      for (int task = tasks.next(); task >= 0; task = tasks.next()) {
        after[task] = before[96 - task];
        ++runs[task];
        if (task % 32 == 0) std::this_thread::yield();
      }
    });
    for (int task = 0; task < count; ++task) ++expected_runs[task];
    ASSERT_EQ(std::count(after.begin(), after.begin() + count, round), count);
  }
  EXPECT_EQ(runs, expected_runs);
  team.dismiss();
  for (std::thread& helper : helpers) helper.join();
}

TEST(TeamTest, SleepingHelpersWakeAndTakePart) {
  cpu::Team team;
  std::thread helper([&] { team.serve(1); });
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    // Neither task can end until both have begun.
    std::atomic<int> begun = 0;
    team.share(2, 2, [&](int /*thread*/, cpu::Team::Tasks& tasks) {
      while (tasks.next() >= 0) {
        for (++begun; begun < 2;) std::this_thread::yield();
      }
    });
    EXPECT_EQ(begun, 2);
  }
  team.dismiss();
  helper.join();
}

TEST(TeamTest, HelpersPastTheLimitStayOutUntilItRises) {
  cpu::Team team;
  team.limit(2);
  std::vector<std::thread> helpers;
  for (const int thread : {1, 2}) helpers.emplace_back([&team, thread] { team.serve(thread); });
  for (const int threads : {2, 3}) {
    team.limit(threads);
    std::atomic<int> present = 0;
    team.share(3, 3, [&](int thread, cpu::Team::Tasks& tasks) {
      for (present |= 1 << thread; present < (1 << threads) - 1;) std::this_thread::yield();
      while (tasks.next() >= 0) continue;
    });
    EXPECT_EQ(present, (1 << threads) - 1);
  }
  team.limit(1);
  team.dismiss();
  for (std::thread& helper : helpers) helper.join();
}

TEST(TeamTest, TeamsShareTheCoresAndTakeNoMoreThanThereAre) {
  EXPECT_EQ(cpu::fair_share(16, 16, 1, 16), 16);
  EXPECT_EQ(cpu::fair_share(16, 16, 2, 32), 8);
  EXPECT_EQ(cpu::fair_share(16, 16, 2, 18), 14);
  std::mt19937 random(15);
  for (int round = 0; round < 1000; ++round) {
    const auto cores = static_cast<int>(1 + random() % 32);
    std::vector<int> demands(1 + random() % 6);
    for (int& demand : demands) demand = static_cast<int>(1 + random() % cores);
    const int teams = static_cast<int>(demands.size());
    const int total = std::accumulate(demands.begin(), demands.end(), 0);
    int taken = 0;
    for (const int demand : demands) {
      const int share = cpu::fair_share(cores, demand, teams, total);
      ASSERT_TRUE(share >= 1 && share <= demand);
      taken += share;
    }
    ASSERT_LE(taken, std::max(cores, teams));
    if (total <= cores) ASSERT_EQ(taken, total);
  }
}

Fields filters(const std::string& name, const Dims& dims) {
  Floats values(std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies<>()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 37 % 19) / 90 - 0.1F;
  return weight(name, DType::Float32, dims, values);
}

/// A product, a window, an attention, a reduction along rows and a scan.
Fields every_routine() {
  return float_input("x", {"1", "6", "40", "40"}) + filters("w", {20, 6, 3, 3}) + filters("d", {20, 1, 3, 3}) +
         int_weight("last", {3}) + node("Conv", {"x", "w"}, {"c"}) +
         node("Conv", {"c", "d"}, {"e"}, int_attribute("group", 20)) + node("MatMul", {"e", "e"}, {"s"}) +
         node("Softmax", {"s"}, {"p"}) + node("MatMul", {"p", "e"}, {"a"}) + node("LogSoftmax", {"a"}, {"l"}) +
         node("CumSum", {"l", "last"}, {"y"}) + output("y");
}

// Each class's flags are written right beside those that another thread reads.
TEST(CpuThreadsTest, ClassesAreSuppressedSideBySide) {
  const Fields graph = float_input("boxes", {"1", "301", "4"}) + float_input("scores", {"1", "9", "301"}) +
                       int_weight("limit", {40}) + node("NonMaxSuppression", {"boxes", "scores", "limit"}, {"y"}) +
                       output("y");
  const Verification result = Session(source_of(graph), {.backend = Backend::Cpu, .threads = 3}).verify({.runs = 1});
  EXPECT_TRUE(result.passed) << result.summary;
}

TEST(CpuThreadsTest, SessionsRunFromSeveralThreadsAndGiveWhatOneThreadDoes) {
  const Session alone(source_of(every_routine()), {.backend = Backend::Cpu, .threads = 1});
  const NamedTensors inputs{{"x", seeded_tensor(alone.inputs()[0], 1)}};
  const Doubles expected = alone.run(inputs).at("y").to_doubles();
  ASSERT_LT(expected.back(), -36);  // a sum of 36 logarithms of shares
  std::vector<std::thread> callers;
  for (const int threads : {2, 3, 7}) {
    callers.emplace_back([&, threads] {
      const Session session(source_of(every_routine()), {.backend = Backend::Cpu, .threads = threads});
      EXPECT_EQ(session.report().threads, threads);
      for (int run = 0; run < 10; ++run) EXPECT_EQ(session.run(inputs).at("y").to_doubles(), expected);
    });
  }
  for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace kiln::testing
