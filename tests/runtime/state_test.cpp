#include <random>
#include <thread>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

/// Adds table[i] to the state. The index comes from a float, so that only a kernel can check it.
const Fields kTally = float_input("at", {"1"}) + float_input("state", {"n"}) +
                      weight<float>("table", DType::Float32, {3}, {1, 10, 100}) +
                      node("Cast", {"at"}, {"i"}, int_attribute("to", 7)) + node("Gather", {"table", "i"}, {"step"}) +
                      node("Add", {"state", "step"}, {"next"}) + node("Neg", {"next"}, {"negated"}) +
                      node("Identity", {"next"}, {"total"}) + output("negated") + output("next") + output("total");

NamedTensors at(float index) { return {{"at", floats({1}, {index})}}; }
Doubles total_of(const NamedTensors& outputs) { return outputs.at("total").to_doubles(); }

class StateTest : public SessionFixture, public ::testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override {
    options.backend = GetParam();
    options.state = {{"next", "state"}};
  }
};

INSTANTIATE_TEST_SUITE_P(OnEachBackend, StateTest, ::testing::Values(Backend::Gpu, Backend::Cpu, Backend::Reference));

TEST_P(StateTest, StartsAsZerosAndIsFedBackButNotReturned) {
  const Session session = open(kTally);
  EXPECT_EQ(total_of(session.run(at(0))), Doubles{1});
  const NamedTensors outputs = session.run(at(1));
  EXPECT_EQ(total_of(outputs), Doubles{11});
  EXPECT_EQ(outputs.at("negated").to_doubles(), Doubles{-11});
  EXPECT_FALSE(outputs.contains("next"));
}

TEST_P(StateTest, AGivenInputTakesItsPlaceUntilAReset) {
  const Session session = open(kTally);
  session.run(at(2));
  NamedTensors inputs = at(0);
  inputs.emplace("state", floats({2}, {3, 4}));
  EXPECT_EQ(total_of(session.run(inputs)), (Doubles{4, 5}));
  EXPECT_EQ(total_of(session.run(at(1))), (Doubles{14, 15}));
  session.reset();
  EXPECT_EQ(total_of(session.run(at(1))), Doubles{10});
}

TEST_P(StateTest, IsMadeWhicheverOutputsAreAskedFor) {
  const Session session = open(kTally);
  EXPECT_EQ(session.run(at(0), {.outputs = {"negated"}}).at("negated").to_doubles(), Doubles{-1});
  EXPECT_TRUE(session.run(at(1), {.outputs = {"next"}}).empty());
  const NamedTensors outputs = session.run(at(2), {.outputs = {"total"}});
  EXPECT_EQ(outputs.size(), 1);
  EXPECT_EQ(total_of(outputs), Doubles{111});
}

TEST_P(StateTest, FailedRunsLeaveNoTrace) {
  const Session session = open(kTally);
  std::mt19937 random(1);
  double expected = 0;
  for (int step = 0; step < 80; ++step) {
    switch (random() % 8) {
      case 0: expect_error([&] { total_of(session.run(at(3))); }, "expected indices from -3 to 2, got 3"); break;
      case 1: expect_error([&] { session.run({}); }, "input \"at\": expected float32[1], but it is missing"); break;
      case 2: expect_error([&] { session.run(at(0), {.is_aborted = [] { return true; }}); }, "aborted"); break;
      case 3:
      case 4:
        session.run(at(0));
        expected += 1;
        break;
      default: EXPECT_EQ(total_of(session.run(at(1))), Doubles{expected += 10}) << "step " << step;
    }
  }
}

TEST_P(StateTest, RunsOnSeveralThreadsTakeTurns) {
  const Session session = open(kTally);
  const auto count = [&] {
    for (int run = 0; run < 20; ++run) session.run(at(0));
  };
  std::thread other(count);
  count();
  other.join();
  EXPECT_EQ(total_of(session.run(at(2))), Doubles{140});
}

class SessionStateTest : public SessionFixture {};

TEST_F(SessionStateTest, RunsThatStartedFromAFailedOneFailAndAreUndoneWithIt) {
  options.state = {{"next", "state"}};
  const Session session = open(kTally);
  session.run(at(0));
  session.run(at(3));
  expect_error([&] { total_of(session.run(at(2))); }, "expected indices from -3 to 2, got 3");
  EXPECT_EQ(total_of(session.run(at(1))), Doubles{11});
}

TEST_F(SessionStateTest, OutlastsAFallback) {
  options.state = {{"next", "state"}};
  options.fallbacks = {Backend::Cpu};
  options.on_warning = [](const std::string&) {};
  const Session session = open(kTally);
  session.run(at(2), {.outputs = {"total"}});
  EXPECT_EQ(session.report().backend, "gpu");
  // All outputs need another plan.
  calls->miscompiles = {"@compute", "@nonsense"};
  EXPECT_EQ(total_of(session.run(at(0))), Doubles{101});
  EXPECT_EQ(session.report().backend, "cpu");
  EXPECT_EQ(total_of(session.run(at(1))), Doubles{111});
}

TEST_F(SessionStateTest, ChecksLeaveItAlone) {
  options.state = {{"next", "state"}};
  const Session session = open(kTally);
  session.run(at(2));
  EXPECT_TRUE(session.verify({.frames = {at(1)}, .state = options.state}).passed);
  EXPECT_EQ(total_of(session.run(at(0))), Doubles{101});
}

TEST_F(SessionStateTest, SteadyRunsTakeNoNewMemory) {
  options.state = {{"y", "x"}};
  const Session session = open(doubling({"1000"}));
  for (int run = 0; run < 8; ++run) session.run({});
  const int64_t peak = session.report().memory.peak;
  for (int run = 0; run < 20; ++run) session.run({});
  EXPECT_EQ(session.report().memory.peak, peak);
}

TEST_F(SessionStateTest, WhatDoesNotFitIsNamed) {
  const auto with = [&](const std::map<std::string, std::string>& state, const Fields& graph) {
    options.state = state;
    return open(graph);
  };
  const auto typed = [](const char* name, DType dtype) {
    return field(1, name) + field(2, field(1, int_field(1, static_cast<int>(dtype))));
  };
  const Fields open_ended = field(11, typed("x", DType::Float32)) + node("Neg", {"x"}, {"y"}) +
                            node("Shape", {"x"}, {"shape"}) + output("y") + field(12, typed("shape", DType::Int64));
  expect_error([&] { with({{"state", "next"}}, kTally); },
               R"(state: the model has no output "state"; it has "negated", "next", "total")");
  expect_error([&] { with({{"next", "x"}}, kTally); }, R"(state: the model has no input "x"; it has "at", "state")");
  expect_error([&] { with({{"next", "state"}, {"total", "state"}}, kTally); }, R"(state: two outputs feed "state")");
  expect_error([&] { with({{"shape", "x"}}, open_ended); }, R"(state: "shape" is int64, but "x" is float32)");
  expect_error([&] { with({{"y", "x"}}, doubling({"100000", "100000", "n"})).run({}); }, "too large to start as zeros");

  const Session session = with({{"y", "x"}}, open_ended);
  expect_error([&] { session.run({}); }, R"(state "x": the model declares no shape, so give its first value)");
  session.run({{"x", floats({2}, {1, 2})}});
  EXPECT_EQ(session.run({}).at("shape").to_doubles(), Doubles{2});
}

}  // namespace
}  // namespace kiln::testing
