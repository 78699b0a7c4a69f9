#include <thread>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

Tensor longs(const Dims& values) { return {DType::Int64, {std::ssize(values)}, bytes_from(values)}; }

Fields lookup() {
  return named_input("i", DType::Int64, {"n"}) + weight("table", DType::Float32, {3}, Floats{10, 20, 30}) +
         node("Gather", {"table", "i"}, {"y"}, field(3, "lookup")) + output("y");
}

constexpr std::string_view kFault = "node \"lookup\" (Gather): expected indices from -3 to 2, got 3";

using StatusTest = SessionFixture;

TEST_F(StatusTest, ABadIndexFailsItsRunAloneOnEveryBackEnd) {
  for (const Backend backend : {Backend::Gpu, Backend::Cpu, Backend::Reference}) {
    options.backend = backend;
    const Session session = open(lookup());
    const Tensor before = session.run({{"i", longs({0, 2})}}).at("y");
    expect_error([&] { session.run({{"i", longs({0, 3})}}).at("y").data(); }, kFault);
    EXPECT_EQ(session.run({{"i", longs({1, -3})}}).at("y").to_doubles(), (Doubles{20, 10}));
    EXPECT_EQ(before.to_doubles(), (Doubles{10, 30}));
  }
}

TEST_F(StatusTest, WhatIsComputedFromAFailedRunFailsToo) {
  const Tensor spoilt = open(lookup()).run({{"i", longs({0, 3})}}).at("y");
  const Session twice = open(doubling({"n"}));
  const Tensor later = twice.run({{"x", twice.run({{"x", spoilt}}).at("y")}}).at("y");
  expect_error([&] { later.data(); }, kFault);
  expect_error([&] { later.data(); }, kFault);
  expect_error([&] { twice.run({{"x", spoilt}}); }, kFault);
}

TEST_F(StatusTest, ABadIndexNeverDecidesAShape) {
  const Session session = open(lookup() + node("NonZero", {"y"}, {"z"}) + output("z"));
  expect_error([&] { session.run({{"i", longs({0, 3})}}); }, kFault);
}

TEST_F(StatusTest, AChainOfUnreadRunsHoldsFewRecords) {
  const Session session = open(named_input("i", DType::Int64, {"2"}) + int_weight("next", {1, 2, 0}) +
                               node("Gather", {"next", "i"}, {"j"}) + output("j"));
  Tensor positions = longs({0, 1});
  for (int run = 0; run < 100; ++run) positions = session.run({{"i", positions}}).at("j");
  EXPECT_LT(calls->live.buffers, 16);
  EXPECT_EQ(positions.to_doubles(), (Doubles{1, 2}));
}

TEST_F(StatusTest, IndicesThatAreProvenInRangeCostNothing) {
  const Fields bounds = weight("low", DType::Int64, {}, Dims{0}) + weight("high", DType::Int64, {}, Dims{2});
  const Session session = open(
      named_input("k", DType::Int64, {"8"}) + bounds + node("Clip", {"k", "low", "high"}, {"i"}) +
      weight("table", DType::Float32, {3}, Floats{10, 20, 30}) + node("Gather", {"table", "i"}, {"y"}) + output("y"));
  EXPECT_EQ(session.report().kernels.size(), 1);
}

TEST_F(StatusTest, TokenIdsOnTheHostNeedNoKernelUntilOneIsBad) {
  const Session session = open(lookup());
  session.run({{"i", longs({0, 2})}});
  EXPECT_EQ(session.report().kernels.size(), 1);
  expect_error([&] { session.run({{"i", longs({0, 1, 3})}}).at("y").data(); }, kFault);
}

TEST_F(StatusTest, RunsThatAreNeverReadDoNotQueueWithoutBound) {
  const Session session = open(doubling({"4"}));
  int unfinished = 0;
  calls->on_submit = [&](std::span<const host::Dispatch>) { unfinished = std::max(unfinished, calls->live_tickets); };
  for (int run = 0; run < 50; ++run) session.run({{"x", floats({4}, Floats(4))}});
  EXPECT_EQ(unfinished, 4);
}

TEST(Pools, ShrinkToNothingOnceIdle) {
  const Device device = Device::open();
  const Session observer(source_of(doubling({"n"})), {.device = device});
  std::optional<Tensor> output =
      Session(source_of(doubling({"n"})), {.device = device}).run({{"x", floats({4096}, Floats(4096))}}).at("y");
  output.reset();
  for (int tries = 0; tries < 600 && observer.report().memory.held > 0; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  EXPECT_EQ(observer.report().memory.held, 0);
}

}  // namespace
}  // namespace kiln::testing
