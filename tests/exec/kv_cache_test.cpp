#include <numeric>
#include <random>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

constexpr int kRows = 3;
constexpr int kWidth = 6;

/// present = concat(past, fresh + fresh) along the middle axis, and its sum along that axis.
Fields appending() {
  return float_input("past", {"3", "n", "6"}) + float_input("fresh", {"3", "m", "6"}) + int_weight("axes", {1}) +
         node("Add", {"fresh", "fresh"}, {"twice"}) +
         node("Concat", {"past", "twice"}, {"present"}, int_attribute("axis", 1)) +
         node("ReduceSum", {"present", "axes"}, {"sum"}) + output("present") + output("sum");
}

/// The tensor whose entries count up from these values.
Floats entries(const Floats& firsts, float factor = 1) {
  Floats values;
  for (int row = 0; row < kRows; ++row) {
    for (const float first : firsts) {
      for (int column = 0; column < kWidth; ++column) values.push_back((first + row * kWidth + column) * factor);
    }
  }
  return values;
}

struct History {
  Tensor tensor = floats({kRows, 0, kWidth}, {});
  Floats firsts;
  std::optional<Tensor> sum;

  Doubles expected() const {
    const Floats values = entries(firsts);
    return {values.begin(), values.end()};
  }
};

class CacheTest : public SessionFixture {
 protected:
  CacheTest() { options.device = host::adopt(calls, {.poison_buffers = true}); }

  static History append(const Session& session, const History& past, const Floats& firsts) {
    const Tensor fresh = floats({kRows, std::ssize(firsts), kWidth}, entries(firsts, 0.5));
    const NamedTensors results = session.run({{"past", past.tensor}, {"fresh", fresh}});
    History next{results.at("present"), past.firsts, results.at("sum")};
    next.firsts.insert(next.firsts.end(), firsts.begin(), firsts.end());
    return next;
  }
};

TEST_F(CacheTest, ATokenIsOneSubmitUntilTheCacheIsFull) {
  const Session session = open(appending());
  History state = append(session, {}, {1, 2, 3});
  for (int token = 0; token < 3; ++token) state = append(session, state, {4});
  int growths = 0;
  for (int token = 0; token < 1000; ++token) {
    calls->made = {};
    state = append(session, state, {static_cast<float>(token)});
    if (calls->made.submits == 1) {
      EXPECT_EQ(calls->made.buffers, 0) << token;
    } else {
      ++growths;
    }
    EXPECT_EQ(calls->made.pipelines, 0);
    if (growths == 0) EXPECT_EQ(calls->made.groups, 0) << token;
  }
  EXPECT_LE(growths, 4);
  EXPECT_EQ(session.report().compilations, 2);
  EXPECT_EQ(state.tensor.to_doubles(), state.expected());
}

TEST_F(CacheTest, TheTokenAfterAPromptFreesItsScratch) {
  const Session session =
      open(float_input("past", {"3", "n", "6"}) + float_input("fresh", {"3", "m", "6"}) +
           node("Concat", {"past", "fresh"}, {"present"}, int_attribute("axis", 1)) + int_weight("shape", {3, 6, -1}) +
           node("Reshape", {"fresh", "shape"}, {"turned"}) + node("MatMul", {"fresh", "turned"}, {"pairs"}) +
           node("MatMul", {"pairs", "pairs"}, {"square"}) + node("ReduceMax", {"square"}, {"sum"}) + output("present") +
           output("sum"));
  History state;
  for (int turn = 0; turn < 2; ++turn) {
    state = append(session, state, Floats(260 - 50 * turn));
    EXPECT_GT(session.report().memory.activations, 1'000'000);
    state = append(session, state, {1});
    EXPECT_LT(session.report().memory.activations, 600'000);
  }
}

TEST_F(CacheTest, NothingCompilesAfterTheSecondTokenOfAOneTokenPrompt) {
  const Session session = open(appending());
  History state;
  for (int token = 0; token < 5; ++token) state = append(session, state, {static_cast<float>(token)});
  const Report report = session.report();
  EXPECT_EQ(report.compilations, 2);
  EXPECT_GT(report.memory.spare_cache, 0);
  EXPECT_EQ(state.tensor.to_doubles(), state.expected());
}

TEST_F(CacheTest, EveryTensorKeepsItsValueHoweverTheHistoryBranches) {
  const Session session = open(appending());
  std::mt19937 random(1);
  std::vector<History> alive(1);
  for (int step = 0; step < 200; ++step) {
    const size_t parent = random() % 3 == 0 ? random() % alive.size() : alive.size() - 1;
    alive.push_back(append(session, alive[parent], Floats(random() % 4 == 0 ? 90 : 1, static_cast<float>(step))));
    const History& latest = alive.back();
    EXPECT_EQ(latest.sum->to_doubles()[0], std::accumulate(latest.firsts.begin(), latest.firsts.end(), 0.0));
    if (random() % 8 == 0) host::buffer_of(device(), alive[random() % alive.size()].tensor);
    if (alive.size() < 6) continue;
    const auto dropped = alive.begin() + 1 + random() % 5;
    ASSERT_EQ(dropped->tensor.to_doubles(), dropped->expected()) << step;
    alive.erase(dropped);
  }
}

TEST_F(CacheTest, APastIsAppendedToAgainOnceItsSuccessorIsGone) {
  const Session session = open(appending());
  const History past = append(session, append(session, {}, {1, 2}), {3});
  append(session, past, {4});
  calls->made = {};
  const History again = append(session, past, {5});
  EXPECT_EQ(calls->made.submits, 1);
  EXPECT_EQ(again.tensor.to_doubles(), again.expected());
}

TEST_F(CacheTest, OtherModelsSeeDenseDataAfterTheSessionIsGone) {
  const History state = [&] {
    const Session session = open(appending());
    return append(session, append(session, {}, {1, 2}), {3});
  }();
  Doubles twice = state.expected();
  for (double& value : twice) value *= 2;
  EXPECT_EQ(open(doubling({"3", "n", "6"})).run({{"x", state.tensor}}).at("y").to_doubles(), twice);

  const Session stacking = open(float_input("x", {"k", "3", "6"}) +
                                node("Concat", {"x", "x"}, {"y"}, int_attribute("axis", 0)) + output("y"));
  Doubles stacked = state.expected();
  for (const double value : state.expected()) stacked.push_back(value);
  EXPECT_EQ(stacking.run({{"x", state.tensor}}).at("y").to_doubles(), stacked);
}

TEST_F(CacheTest, OneTensorMayBeThePastOfTwoCaches) {
  const Session session =
      open(appending() + float_input("other", {"3", "k", "6"}) +
           node("Concat", {"other", "fresh"}, {"second"}, int_attribute("axis", 1)) + output("second"));
  const Session single = open(appending());
  const History past = append(single, append(single, {}, {1, 2}), {3});
  const NamedTensors results =
      session.run({{"past", past.tensor}, {"other", past.tensor}, {"fresh", floats({kRows, 1, kWidth}, entries({4}))}});
  EXPECT_EQ(results.at("second").to_doubles(), (History{.firsts = {1, 2, 3, 4}}.expected()));
  EXPECT_EQ(results.at("present").to_doubles()[3 * kWidth], 8);
}

}  // namespace
}  // namespace kiln::testing
