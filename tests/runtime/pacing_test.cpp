#include <numeric>
#include <random>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

/// On a clock that only workgroups advance.
class PacingTest : public SessionFixture {
 protected:
  PacingTest() {
    calls->limits.software = true;
    calls->milliseconds = [this] { return now; };
    calls->on_submit = [this](std::span<const host::Dispatch> dispatches) {
      double ms = 0;
      for (const host::Dispatch& dispatch : dispatches) ms += ms_per_workgroup * dispatch.x * dispatch.y;
      now += submits.emplace_back(ms);
    };
  }

  /// Each row's largest of a thousand sums: much work, in one kernel of many workgroups, on little data.
  static Fields heavy() {
    Floats steps(1000);
    std::iota(steps.begin(), steps.end(), 0.F);
    return float_input("x", {"n", "1"}) + weight("steps", DType::Float32, {1000}, steps) + int_weight("axis", {1}) +
           node("Add", {"x", "steps"}, {"sum"}) + node("ReduceMax", {"sum", "axis"}, {"y"}) + output("y");
  }

  static Tensor rows(int count, float first) {
    Floats values(count);
    std::iota(values.begin(), values.end(), first);
    return floats({count, 1}, values);
  }

  static Doubles expected(int count, float first) { return rows(count, first + 999).to_doubles(); }

  double now = 0;
  double ms_per_workgroup = 0;
  Doubles submits;
};

TEST_F(PacingTest, ALongKernelIsSlicedIntoSubmitsOfAbout50Milliseconds) {
  const Session session = open(heavy());
  session.run({{"x", rows(30'000, 0)}});
  const Session slow = open(heavy());
  ms_per_workgroup = 300.0 / static_cast<double>(session.report().kernels.at(0).workgroups);
  slow.run({{"x", rows(30'000, 0)}});
  submits.clear();
  EXPECT_EQ(slow.run({{"x", rows(30'000, 7)}}).at("y").to_doubles(), expected(30'000, 7));
  EXPECT_NEAR(std::accumulate(submits.begin(), submits.end(), 0.0), 300, 1);
  EXPECT_LT(std::ranges::max(submits), 100);
  EXPECT_LT(submits.size(), 12);
}

TEST_F(PacingTest, AFastDeviceSoonGetsOneSubmitARun) {
  const Session session = open(heavy());
  session.run({{"x", rows(30'000, 0)}});
  EXPECT_GT(submits.size(), 1);
  submits.clear();
  session.run({{"x", rows(30'000, 0)}});
  EXPECT_EQ(submits.size(), 1);
}

TEST_F(PacingTest, SlicesOfAnySizeGiveTheWholeResult) {
  std::mt19937 random(14);
  for (int round = 0; round < 4; ++round) {
    ms_per_workgroup = std::uniform_real_distribution(0.001, 0.5)(random);
    const int count = std::uniform_int_distribution(10'000, 40'000)(random);
    EXPECT_EQ(open(heavy()).run({{"x", rows(count, 3)}}).at("y").to_doubles(), expected(count, 3));
  }
}

TEST_F(PacingTest, AnAbortIsHeardBetweenSubmits) {
  ms_per_workgroup = 1;
  const Session session = open(heavy());
  expect_error([&] { session.run({{"x", rows(30'000, 0)}}, {.is_aborted = [&] { return submits.size() >= 2; }}); },
               "aborted");
  EXPECT_EQ(submits.size(), 2);
  const Tensor y = session.run({{"x", rows(100, 1)}}).at("y");
  // That size has a plan compiled on another thread, and the device counts for one at a time.
  session.wait_until_idle();
  EXPECT_EQ(y.to_doubles(), expected(100, 1));
}

TEST_F(PacingTest, RunsThatOverlapDoNotShareScratchOrSizes) {
  ms_per_workgroup = 0.2;
  const Session session = open(heavy());
  session.run({{"x", rows(20'000, 0)}});
  calls->is_slow = true;
  std::array tasks{host::start_run(session, {rows(20'000, 1)}), host::start_run(session, {rows(15'000, 2)})};
  for (std::array<bool, 2> done{}; !done[0] || !done[1];) {
    for (size_t i = 0; i < tasks.size(); ++i) {
      const std::optional<host::Ticket> ticket = done[i] ? std::nullopt : tasks[i]->advance();
      if (ticket) calls->wait(*ticket);
      done[i] = !ticket;
    }
  }
  EXPECT_EQ(tasks[0]->take().at(0).to_doubles(), expected(20'000, 1));
  EXPECT_EQ(tasks[1]->take().at(0).to_doubles(), expected(15'000, 2));
}

}  // namespace
}  // namespace kiln::testing
