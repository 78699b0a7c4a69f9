#include "support/sessions.h"

namespace kiln::testing {
namespace {

class GuardTest : public SessionFixture {
 protected:
  GuardTest() {
    options.on_warning = [this](const std::string& message) { warnings.push_back(message); };
  }

  /// y = x w, with a size that is known only at the run.
  static Fields product() {
    return float_input("x", {"n", "64"}) + weight("w", DType::Float32, {64, 512}, Floats(64 * 512, 0.5F)) +
           node("MatMul", {"x", "w"}, {"p"}) + node("Exp", {"p"}, {"e"}, field(3, "grow")) + node("Log", {"e"}, {"y"}) +
           output("y");
  }

  static double first_of(const Session& session, int rows) {
    return session.run({{"x", floats({rows, 64}, Floats(rows * 64L, 0.25F))}}).at("y").to_doubles().at(0);
  }

  Names warnings;
};

TEST_F(GuardTest, AShaderThatDoesNotCompileAtARunFallsBack) {
  options.fallbacks = {Backend::Cpu};
  const Session session = open(product());
  EXPECT_NEAR(first_of(session, 1), 8, 1e-4);
  EXPECT_EQ(session.report().backend, "gpu");
  calls->miscompiles = {"fn main", "fn fn main"};
  for (const int rows : {5, 1, 6}) EXPECT_NEAR(first_of(session, rows), 8, 1e-4);
  EXPECT_EQ(session.report().backend, "cpu");
  EXPECT_EQ(session.report().fallbacks.at(0).backend, "gpu");
  EXPECT_EQ(warnings.size(), 1);
  EXPECT_EQ(calls->live.buffers, 0);
}

TEST_F(GuardTest, BadInputIsNoReasonToFallBack) {
  options.fallbacks = {Backend::Cpu};
  const Session session = open(product());
  expect_error([&] { session.run({{"x", floats({2}, {1, 2})}}); }, "input \"x\"");
  EXPECT_NEAR(first_of(session, 2), 8, 1e-4);
  EXPECT_EQ(session.report().backend, "gpu");
}

TEST_F(GuardTest, EachNewPlanIsVerifiedOnItsRealInputs) {
  options.verify = Trial();
  const Session refusing = open(product());
  options.fallbacks = {Backend::Cpu};
  const Session falling = open(product());
  EXPECT_NEAR(first_of(refusing, 1), 8, 1e-4);
  EXPECT_NEAR(first_of(falling, 1), 8, 1e-4);
  EXPECT_EQ(falling.report().backend, "gpu");

  calls->miscompiles = {" = exp(", " = exp2("};
  for (int attempt = 0; attempt < 2; ++attempt) expect_error([&] { first_of(refusing, 8); }, "Exp grow");
  EXPECT_NEAR(first_of(falling, 8), 8, 1e-4);
  EXPECT_EQ(falling.report().backend, "cpu");
}

TEST_F(GuardTest, AVerifiedPlanRunsAtFullSpeed) {
  options.verify = Trial();
  const Session session = open(product());
  first_of(session, 8);
  calls->made = {};
  first_of(session, 9);
  EXPECT_EQ(calls->made.submits, 1);
}

}  // namespace
}  // namespace kiln::testing
