#include "runtime/plans/variants.h"

#include <random>

#include "api/guard.h"
#include "support/dynamic_product.h"

namespace kiln::testing {
namespace {

/// Drives the session as a page does, so that no thread takes its background work.
class VariantsTest : public SessionFixture {
 protected:
  VariantsTest() {
    calls->is_slow = true;
    options.on_warning = [](const std::string&) {};
    options.device_profile = "nvidia";
  }

  bool step(host::Driver& task) {
    const std::optional<host::Ticket> ticket = task.advance();
    if (ticket) calls->wait(*ticket);
    return ticket.has_value();
  }

  std::vector<Tensor> run(const Session& session, host::Inputs inputs, std::vector<int> outputs = {}) {
    const auto task = host::start_run(session, std::move(inputs), std::move(outputs));
    while (step(*task)) {
    }
    return task->take();
  }

  /// Checks the result, and gives the kind of the kernel that made it.
  std::string multiply(const Session& session, int64_t rows, std::vector<int> outputs = {}) {
    const Tensor y = run(session, {dynamic_product::input(rows)}, std::move(outputs)).at(0);
    EXPECT_EQ(y.to_doubles(), dynamic_product::expected(rows)) << rows;
    const Report report = session.report();
    return report.kernels.empty() ? "" : report.kernels[0].kind;
  }

  void idle(const Session& session) {
    while (host::has_background_work(session)) {
      const auto task = host::start_background_work(session);
      while (step(*task)) {
      }
    }
  }
};

TEST_F(VariantsTest, ANewSizeRunsOnThePlanAtHandUntilItsOwnIsReady) {
  const Session session = open(dynamic_product::graph());
  EXPECT_EQ(multiply(session, 2), "gemv");
  EXPECT_FALSE(host::has_background_work(session));
  const int64_t weights = session.report().memory.weights;

  calls->made = {};
  EXPECT_EQ(multiply(session, 200), "gemv");
  EXPECT_EQ(calls->made.pipelines, 0);
  {
    const auto task = host::start_background_work(session);
    while (step(*task)) EXPECT_EQ(multiply(session, 200), "gemv");
  }
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(multiply(session, 200), "gemm");
    EXPECT_EQ(multiply(session, 2), "gemv");
    EXPECT_EQ(multiply(session, 77), "gemm");
  }
  EXPECT_FALSE(host::has_background_work(session));
  EXPECT_EQ(session.report().compilations, 1);
  EXPECT_EQ(session.report().background_compilations, 1);
  EXPECT_EQ(session.report().memory.weights, weights);
}

TEST_F(VariantsTest, ASmallBatchAfterALargeOneGetsThePlanOfAFirstRun) {
  const Session session = open(dynamic_product::graph());
  const Session fresh = open(dynamic_product::graph());
  multiply(session, 200);
  EXPECT_EQ(multiply(session, 2), "gemm");
  idle(session);
  multiply(session, 2);
  multiply(fresh, 2);
  EXPECT_EQ(session.report({.sources = true}).plan, fresh.report({.sources = true}).plan);
}

TEST_F(VariantsTest, ASizeJustOutsideTheClassGetsAPlanOnlyIfItKeepsComing) {
  const Session session = open(dynamic_product::graph());
  for (const int rows : {100, 400, 20, 500}) multiply(session, rows);
  EXPECT_FALSE(host::has_background_work(session));
  for (int round = 0; round < 3; ++round) multiply(session, 400);
  EXPECT_TRUE(host::has_background_work(session));
}

TEST_F(VariantsTest, SizesThatKeepChangingCompileFewPlans) {
  const Session session = open(dynamic_product::graph());
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    multiply(session, 2 + (random() % (2 << random() % 9)));
    idle(session);
  }
  // From 2 to 513 rows, no more than this many lie three times apart.
  EXPECT_LE(session.report().background_compilations, 5);
  EXPECT_GE(session.report().background_compilations, 2);
  EXPECT_EQ(session.report().compilations, 1);
}

TEST_F(VariantsTest, SizesThatNoTileDependsOnCompileNothing) {
  const Session session = open(doubling({"n"}));
  for (const int size : {2, 300'000}) run(session, {floats({size}, Floats(size))});
  EXPECT_FALSE(host::has_background_work(session));
}

TEST_F(VariantsTest, AChoiceOfOutputsHasItsOwnVariants) {
  const Session session = open(dynamic_product::graph() + node("Neg", {"x"}, {"z"}) + output("z"));
  for (const int rows : {2, 200}) EXPECT_EQ(multiply(session, rows, {0}), "gemv");
  idle(session);
  EXPECT_EQ(multiply(session, 200, {0}), "gemm");
}

TEST_F(VariantsTest, ACacheGoesOnGrowingInPlaceOnTheNewPlan) {
  // The product covers the whole cache, so its rows grow with each token.
  const Session session = open(float_input("past", {"length", "128"}) + float_input("token", {"1", "128"}) +
                               weight("w", DType::Float32, {128, 128}, Floats(128 * 128, 1)) +
                               node("Concat", {"past", "token"}, {"present"}, int_attribute("axis", 0)) +
                               node("MatMul", {"present", "w"}, {"y"}) + output("present") + output("y"));
  Tensor past = floats({4, 128}, Floats(4 * 128));
  Doubles expected(4 * 128);
  for (int token = 1; token <= 20; ++token) {
    calls->made = {};
    const std::vector<Tensor> outputs = run(session, {past, floats({1, 128}, Floats(128, static_cast<float>(token)))});
    // A copy of the cache would be a submit of its own.
    EXPECT_EQ(calls->made.submits, token == 1 ? calls->made.submits : 1) << token;
    expected.resize(expected.size() + 128, 128 * token);
    EXPECT_EQ(outputs[1].to_doubles(), expected);
    past = outputs[0];
    idle(session);
  }
  EXPECT_EQ(session.report().background_compilations, 1);
}

TEST_F(VariantsTest, AVariantThatFailsToCompileIsNotTriedAgain) {
  const Session session = open(dynamic_product::graph());
  for (const int rows : {2, 200}) multiply(session, rows);
  calls->miscompiles = {"fn main", "fn fn main"};
  expect_error([&] { idle(session); }, "cannot compile");
  EXPECT_EQ(multiply(session, 200), "gemv");
  EXPECT_FALSE(host::has_background_work(session));
}

TEST_F(VariantsTest, AGuardedSessionVerifiesAVariantAtItsFirstRun) {
  options.verify = Trial();
  options.fallbacks = {Backend::Cpu};
  const Session session = open(dynamic_product::graph());
  for (const int rows : {2, 200}) multiply(session, rows);
  calls->miscompiles = {"workgroupBarrier();", "if (true) { return; }"};
  idle(session);
  EXPECT_EQ(session.report().backend, "gpu");
  multiply(session, 200);
  EXPECT_EQ(session.report().backend, "cpu");
}

TEST_F(VariantsTest, WorkThatIsAbandonedLeavesNothingBehind) {
  for (const bool starts : {false, true}) {
    const Session session = open(dynamic_product::graph());
    for (const int rows : {2, 200}) multiply(session, rows);
    EXPECT_TRUE(!starts || step(*host::start_background_work(session)));
    EXPECT_EQ(multiply(session, 200), "gemv");
  }
}

TEST_F(VariantsTest, AReplacedPlanIsUsedNoMore) {
  const Session session = open(dynamic_product::graph());
  multiply(session, 8);
  Session::State& state = runtime::Access::state(api::active(session));
  const std::weak_ptr<runtime::CompiledSegment> old = state.latest.at(0);
  state.background.push_back(runtime::replace_plan(state, old.lock()));
  idle(session);
  multiply(session, 8);
  EXPECT_TRUE(old.expired());
  EXPECT_EQ(session.report().compilations, 1);
}

/// Each output is a count of the taps that lie inside the image, times the channels.
class ShortMemoryTest : public VariantsTest {
 protected:
  static constexpr int64_t kChannels = 8;

  ShortMemoryTest() { options.device = host::adopt(calls, {.low_thresholds = true}); }

  Session open_convolution() const {
    const Fields pads = field(5, field(1, "auto_pad") + field(4, "SAME_UPPER"));
    return open(float_input("x", {"1", "8", "h", "w"}) +
                weight("k", DType::Float32, {kChannels, kChannels, 3, 3}, Floats(kChannels * kChannels * 9, 1)) +
                node("Conv", {"x", "k"}, {"y"}, pads) + output("y"));
  }

  void convolve(const Session& session, int64_t side) {
    const Tensor x = floats({1, kChannels, side, side}, Floats(kChannels * side * side, 1));
    const Doubles y = run(session, {x}).at(0).to_doubles();
    const auto taps = [&](int64_t at) { return at == 0 || at == side - 1 ? 2 : 3; };
    for (int64_t i = 0; i < std::ssize(y); ++i)
      ASSERT_NEAR(y[i], kChannels * taps(i % side) * taps(i / side % side), 1e-2) << i;
  }

  static constexpr int64_t tensor_bytes(int64_t side) { return 4 * kChannels * side * side; }
};

TEST_F(ShortMemoryTest, ARunThatDoesNotFitTakesThePlanThatNeedsLess) {
  const Session roomy = open_convolution();
  convolve(roomy, 128);
  // Winograd's method keeps two tensors that are each 2.25 times the image.
  ASSERT_GT(roomy.report().memory.activations, 6 * tensor_bytes(128));

  const Session session = open_convolution();
  for (int sweeps = 0; sweeps < 2; ++sweeps) host::sweep(device());
  calls->room = 4 * tensor_bytes(128);
  for (int round = 0; round < 2; ++round) convolve(session, 128);
  EXPECT_LE(session.report().memory.activations, 4 * tensor_bytes(128));
  EXPECT_EQ(session.report().compilations, 2);
}

TEST_F(ShortMemoryTest, ARunThatNoPlanFitsSaysWhatItNeededAndSpoilsNoOther) {
  const Session session = open_convolution();
  convolve(session, 16);
  const size_t kernels = session.report().kernels.size();
  calls->room = tensor_bytes(128) * 3 / 2;
  expect_error([&] { convolve(session, 128); }, "this run needs");
  convolve(session, 16);
  EXPECT_EQ(session.report().kernels.size(), kernels);
  EXPECT_FALSE(host::has_background_work(session));
}

}  // namespace
}  // namespace kiln::testing
