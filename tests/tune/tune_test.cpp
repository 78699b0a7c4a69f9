// The kernels really run, so their results are real. Their times are made up.
#include <algorithm>
#include <cmath>
#include <set>

#include "compile/schedule/candidates.h"
#include "runtime/session.h"
#include "support/sessions.h"

namespace kiln::testing {
namespace {

using Outcome = Tuning::Outcome;

constexpr double kOwnMs = 8;

Floats waves(int count) {
  Floats values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(i * 7 % 11 - 5);
  return values;
}

constexpr int kRows = 37;
constexpr int kDepth = 520;
constexpr int kColumns = 66;

Fields product(const std::string& rows = std::to_string(kRows)) {
  return float_input("x", {rows, std::to_string(kDepth)}) +
         weight("w", DType::Float32, {kDepth, kColumns}, waves(kDepth * kColumns)) +
         node("MatMul", {"x", "w"}, {"y"}, field(3, "product")) + output("y");
}

// Sums of small integers are exact in any order.
void expect_right_product(const Session& session) {
  const Floats x = waves(kRows * kDepth);
  const Floats w = waves(kDepth * kColumns);
  Doubles expected(size_t{kRows} * kColumns);
  for (int i = 0; i < kRows * kColumns; ++i) {
    for (int k = 0; k < kDepth; ++k) expected[i] += x[i / kColumns * kDepth + k] * w[k * kColumns + i % kColumns];
  }
  EXPECT_EQ(session.run({{"x", floats({kRows, kDepth}, x)}}).at("y").to_doubles(), expected);
}

bool is_tuned(const Session& session) { return session.report().kernels.at(0).tuned.has_value(); }

bool has_outcome(const Tuning& tuning, Outcome outcome) {
  return std::ranges::count(tuning.classes.at(0).candidates, outcome, &Tuning::Candidate::outcome) > 0;
}

class Tune : public SessionFixture {
 protected:
  Tune() {
    options.device_profile = "portable";
    options.tune = true;
    calls->limits.features = {"timestamp-query"};
    calls->milliseconds = [this] { return clock_; };
    calls->next_timestamp = [this] { return 1e6 * latest_ms_; };
  }

  /// Runs it once. From then on, what it ran takes kOwnMs, and all else `challenger_ms`.
  Session open_and_run(const Fields& graph) {
    const Session session = open(graph);
    calls->on_submit = [this](std::span<const host::Dispatch> dispatches) {
      for (const host::Dispatch& dispatch : dispatches) own_.insert(dispatch.pipeline);
    };
    for (const ValueInfo& input : session.inputs()) inputs.emplace(input.name, seeded_tensor(input, 1));
    session.run(inputs);
    calls->on_submit = [this](std::span<const host::Dispatch> dispatches) {
      const host::PipelineId first = dispatches[0].pipeline;
      const auto repeats = std::ranges::count(dispatches, first, &host::Dispatch::pipeline);
      clock_ += latest_ms_ = static_cast<double>(repeats) * (own_.contains(first) ? kOwnMs : challenger_ms());
    };
    return session;
  }

  /// As if it had run for a long time.
  static void age(const Session& session, double ms = 1e6) {
    runtime::CompiledSegment& segment = *runtime::Access::state(session).latest.at(0);
    segment.runs = 1'000'000;
    segment.work *= 1e6;
    segment.first_run_at -= ms;
  }

  NamedTensors inputs;
  std::function<double()> challenger_ms = [] { return kOwnMs / 2; };

 private:
  std::set<host::PipelineId> own_;
  double clock_ = 0;
  double latest_ms_ = 0;
};

TEST_F(Tune, AFasterScheduleIsKeptAndReported) {
  const Session session = open_and_run(product());
  const std::string before = session.report({.sources = true}).kernels.at(0).wgsl;
  const Tuning tuning = session.tune();
  ASSERT_EQ(tuning.classes.size(), 1);
  EXPECT_EQ(tuning.classes[0].node, "MatMul product");
  EXPECT_EQ(tuning.classes[0].candidates.at(0).schedule, "portable");
  EXPECT_EQ(tuning.classes_left, 0);
  EXPECT_DOUBLE_EQ(tuning.before_ms, kOwnMs);
  EXPECT_DOUBLE_EQ(tuning.after_ms, kOwnMs / 2);

  expect_right_product(session);
  const Report::Kernel kernel = session.report({.sources = true}).kernels.at(0);
  EXPECT_NE(kernel.wgsl, before);
  EXPECT_DOUBLE_EQ(kernel.tuned.value_or(Report::Tuned{}).speedup, 2);
}

TEST_F(Tune, LaterSessionsStartWithTheWinnerUnlessTheyOptOut) {
  open_and_run(product()).tune();
  const Session later = open(product());
  EXPECT_TRUE(is_tuned(later));
  expect_right_product(later);
  options.tune = false;
  EXPECT_FALSE(is_tuned(open(product())));
}

TEST_F(Tune, ASessionThatOptsOutKeepsItsWinnersToItself) {
  options.tune = false;
  const Session session = open_and_run(product());
  session.tune();
  expect_right_product(session);
  EXPECT_TRUE(is_tuned(session));
  options.tune = true;
  EXPECT_FALSE(is_tuned(open(product())));
}

TEST_F(Tune, AStoredNameThatIsNoRuleChangesNothing) {
  const Session session = open_and_run(product());
  const std::string size_class = session.tune().classes.at(0).name;
  for (const char* name : {"cpu", "swiftshader", "", "nonsense"}) {
    compile::keep_winner(runtime::Access::state(session).target, size_class, {name, 10});
    EXPECT_FALSE(is_tuned(open(product()))) << name;
  }
}

TEST_F(Tune, ASmallGainIsNotWorthIt) {
  challenger_ms = [] { return 0.97 * kOwnMs; };
  const Session session = open_and_run(product());
  const Tuning tuning = session.tune();
  EXPECT_EQ(tuning.classes.at(0).candidates.at(0).outcome, Outcome::Kept);
  EXPECT_EQ(session.report().background_compilations, 0);
}

TEST_F(Tune, OneThatIsFasterOnlyAtTimesIsNotKept) {
  challenger_ms = [sample = 0]() mutable { return ++sample % 4 == 0 ? kOwnMs : kOwnMs / 2; };
  const Tuning tuning = open_and_run(product()).tune();
  EXPECT_TRUE(has_outcome(tuning, Outcome::Unclear));
  EXPECT_FALSE(is_tuned(open(product())));
}

TEST_F(Tune, OneWithOtherResultsIsNotKept) {
  const Session session = open_and_run(product());
  calls->miscompiles = {"bitcast<u32>(value);", "bitcast<u32>(value * 1.01);"};
  EXPECT_TRUE(has_outcome(session.tune(), Outcome::Disagrees));
  expect_right_product(session);
  EXPECT_FALSE(is_tuned(session));
}

TEST_F(Tune, OneThatDoesNotCompileIsPassedOver) {
  const Session session = open_and_run(product());
  calls->miscompiles = {"fn store(", "fn store(,"};
  EXPECT_TRUE(has_outcome(session.tune(), Outcome::DidNotCompile));
  expect_right_product(session);
}

TEST_F(Tune, ItNeedsNoTimestamps) {
  calls->limits.features.clear();
  calls->next_timestamp = [] { return NAN; };
  EXPECT_DOUBLE_EQ(open_and_run(product()).tune().after_ms, kOwnMs / 2);
}

TEST_F(Tune, TimestampsThatStandStillAreNotBelieved) {
  calls->next_timestamp = [] { return 0; };
  EXPECT_DOUBLE_EQ(open_and_run(product()).tune().after_ms, kOwnMs / 2);
}

TEST_F(Tune, CoarseTimestampsMayStandStillAtFirst) {
  calls->milliseconds = [] { return 0; };
  calls->next_timestamp = [next = calls->next_timestamp, count = 0]() mutable { return ++count < 5 ? 0 : next(); };
  EXPECT_DOUBLE_EQ(open_and_run(product()).tune().after_ms, kOwnMs / 2);
}

TEST_F(Tune, TheBudgetEndsIt) {
  const Session session = open_and_run(product());
  const Tuning tuning = session.tune({.budget_ms = 5 * kOwnMs});
  EXPECT_EQ(tuning.classes_left, 1);
  EXPECT_LT(tuning.ms, 10 * kOwnMs);
  EXPECT_FALSE(is_tuned(open(product())));
}

TEST_F(Tune, ALackOfMemoryLeavesTheClassAndTheSession) {
  const Session session = open_and_run(product());
  calls->fails_allocation = true;
  EXPECT_EQ(session.tune().classes_left, 1);
  calls->fails_allocation = false;
  expect_right_product(session);
}

TEST_F(Tune, MisuseIsNamed) {
  expect_error([&] { open(product()).tune({.budget_ms = -1}); }, "expected a budget from 0 ms up, got -1");
  expect_error([&] { open(product("n")).tune(); }, "has to run first");
  EXPECT_TRUE(Session(source_of(product()), {.backend = Backend::Cpu}).tune().classes.empty());
}

TEST_F(Tune, ItStartsByItselfOnlyAfterMuchWork) {
  const Session session = open_and_run(product());
  const auto is_tuned_after_a_run = [&] {
    session.run(inputs);
    session.wait_until_idle();
    return is_tuned(open(product()));
  };
  EXPECT_FALSE(is_tuned_after_a_run());
  age(session, 0);
  EXPECT_FALSE(is_tuned_after_a_run());
  age(session);
  EXPECT_TRUE(is_tuned_after_a_run());
  expect_right_product(session);
  EXPECT_TRUE(is_tuned(session));
  EXPECT_EQ(session.report().compilations, 1);

  // With a winner for each class, nothing is left to time.
  age(session);
  calls->made = {};
  is_tuned_after_a_run();
  EXPECT_EQ(session.report().background_compilations, 1);
  EXPECT_EQ(calls->made.pipelines, 0);
}

TEST_F(Tune, EachRunCountsForItsOwnWork) {
  const Session session = open(product("n"));
  const auto work_after = [&](int rows) {
    session.run({{"x", floats({rows, kDepth}, waves(rows * kDepth))}});
    return runtime::Access::state(session).latest.at(0)->work;
  };
  const double small = work_after(40);
  const double large = work_after(80) - small;
  EXPECT_GT(large, small);
  EXPECT_DOUBLE_EQ(work_after(40), 2 * small + large);
}

TEST_F(Tune, SwitchedOffItNeverStarts) {
  options.tune = false;
  const Session session = open_and_run(product());
  age(session);
  session.run(inputs);
  EXPECT_FALSE(host::has_background_work(session));
}

TEST_F(Tune, WinogradsTransformsHaveCandidatesToo) {
  options.device = host::adopt(calls, {.low_thresholds = true});
  const Tuning tuning =
      open_and_run(input("x", DType::Float32, {1, 8, 10, 10}) + weight("w", DType::Float32, {8, 8, 3, 3}, waves(576)) +
                   node("Conv", {"x", "w"}, {"y"}) + output("y"))
          .tune();
  const auto is_transform = [](const Tuning::SizeClass& found) {
    return found.name.starts_with("elementwise") && found.after_ms < found.before_ms;
  };
  EXPECT_TRUE(std::ranges::any_of(tuning.classes, is_transform)) << to_json(tuning);
}

// Padding, several stores, narrow results and joining kernels must not pass for disagreement.
TEST_F(Tune, SoundCandidatesOfEachKindAgree) {
  const auto halves = [](const std::string& name, const Dims& dims) { return input(name, DType::Float16, dims); };
  const Fields graphs[] = {
      halves("x", {1, 6, 9, 9}) + halves("w", {7, 6, 3, 3}) + node("Conv", {"x", "w"}, {"c"}) +
          node("GlobalMaxPool", {"c"}, {"y"}),
      halves("x", {1, 4100}) + halves("w", {4100, 70}) + node("MatMul", {"x", "w"}, {"y"}),
      halves("x", {600, 515}) + node("Softmax", {"x"}, {"y"}),
      halves("q", {16, 1, 16}) + halves("k", {16, 16, 4100}) + halves("v", {16, 4100, 16}) +
          node("MatMul", {"q", "k"}, {"s"}) + node("Softmax", {"s"}, {"p"}) + node("MatMul", {"p", "v"}, {"y"}),
  };
  for (const Fields& graph : graphs) {
    inputs.clear();
    const Tuning tuning = open_and_run(graph + output("y")).tune();
    ASSERT_FALSE(tuning.classes.empty());
    EXPECT_EQ(to_json(tuning).find("disagrees"), std::string::npos) << to_json(tuning);
    EXPECT_LT(tuning.after_ms, tuning.before_ms) << to_json(tuning);
  }
}

}  // namespace
}  // namespace kiln::testing
