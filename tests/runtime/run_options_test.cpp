#include <set>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

using RunOptionsTest = SessionFixture;

TEST_F(RunOptionsTest, OnlyTheNamedOutputsAreComputed) {
  const Session session = open(doubling({"2", "2"}) + node("MatMul", {"x", "x"}, {"square"}) + output("square"));
  const NamedTensors inputs{{"x", floats({2, 2}, {1, 2, 3, 4})}};
  const NamedTensors some = session.run(inputs, {.outputs = {"y"}});
  ASSERT_EQ(some.size(), 1);
  EXPECT_EQ(some.at("y").to_doubles(), (Doubles{2, 4, 6, 8}));
  EXPECT_EQ(session.report().kernels.at(0).nodes, Names{"Add twice"});
  EXPECT_EQ(session.report().kernels.size(), 1);
  EXPECT_EQ(session.run(inputs, {.outputs = {"square"}}).at("square").to_doubles(), (Doubles{7, 10, 15, 22}));
  EXPECT_EQ(session.run(inputs).size(), 2);
  expect_error([&] { session.run(inputs, {.outputs = {"z"}}); }, R"(output "z": the model has no such output)");
}

TEST_F(RunOptionsTest, ABranchComputesOnlyWhatIsWantedOfIt) {
  const Fields branch = node("Neg", {"x"}, {"a"}) + node("Exp", {"x"}, {"b"}) + output("a") + output("b");
  const Session session = open(
      float_input("x", {"2"}) + named_input("c", DType::Bool, {}) +
      node("If", {"c"}, {"y", "z"}, graph_attribute("then_branch", branch) + graph_attribute("else_branch", branch)) +
      output("y") + output("z"));
  const NamedTensors inputs{{"x", floats({2}, {1, 2})}, {"c", Tensor(DType::Bool, {}, Bytes(1))}};
  EXPECT_EQ(session.run(inputs, {.outputs = {"y"}}).at("y").to_doubles(), (Doubles{-1, -2}));
  EXPECT_EQ(session.report().kernels.size(), 1);
}

class RandomTest : public SessionFixture {
 protected:
  /// What a new session draws in three runs.
  std::vector<Doubles> draws(const Fields& attributes = {}) const {
    const Session session =
        open(float_input("x", {"4"}) + node("RandomUniformLike", {"x"}, {"y"}, attributes) + output("y"));
    std::vector<Doubles> runs(3);
    for (Doubles& run : runs) run = session.run({{"x", floats({4}, Floats(4))}}).at("y").to_doubles();
    EXPECT_EQ(std::set(runs.begin(), runs.end()).size(), runs.size());
    return runs;
  }
};

TEST_F(RandomTest, SessionsDifferUnlessTheyHaveOneSeed) {
  EXPECT_NE(draws(), draws());
  options.seed = 7;
  const std::vector<Doubles> seeded = draws();
  options.backend = Backend::Cpu;
  EXPECT_EQ(draws(), seeded);
  options.seed = 8;
  EXPECT_NE(draws(), seeded);
}

TEST_F(RandomTest, ANodesSeedStartsASequenceThatAdvances) {
  const Fields seed = field(5, field(1, "seed") + Fields("\x15\0\0\x80\x3f", 5));
  EXPECT_EQ(draws(seed), draws(seed));
}

}  // namespace
}  // namespace kiln::testing
