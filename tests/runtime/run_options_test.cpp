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

TEST_F(RunOptionsTest, ARunMayOverrideTheWeightsThatAreListedAsInputs) {
  Fields graph = float_input("x", {"1"});
  Names terms{"x"};
  for (const auto& [name, value] : {std::pair{"hidden", 1.0F}, {"a", 10.0F}, {"b", 100.0F}, {"c", 1000.0F}}) {
    graph += weight(name, DType::Float32, {5000}, Floats(5000, value)) +
             node("Neg", {name}, {terms.emplace_back(std::string("-") + name)});
  }
  graph += float_input("c", {"n"}) + float_input("a", {"5000"}) + float_input("b", {"n"}) + node("Sum", terms, {"y"}) +
           output("y") + output("b");
  options.verify.emplace();
  const Session session = open(graph);
  ASSERT_EQ(session.inputs().size(), 1);
  ASSERT_EQ(session.overridable().size(), 3);
  for (int choice = 8; choice-- > 0;) {
    NamedTensors inputs{{"x", floats({1}, {2})}};
    if ((choice & 1) != 0) inputs.emplace("a", floats({5000}, Floats(5000, 20)));
    if ((choice & 2) != 0) inputs.emplace("b", floats({1}, {200}));
    if ((choice & 4) != 0) inputs.emplace("c", floats({1}, {2000}));
    const double b = (choice & 2) != 0 ? 200 : 100;
    const double sum = 1 + (10 << (choice & 1)) + b + (1000 << (choice >> 2));
    EXPECT_EQ(session.run(inputs, {.outputs = {"y"}}).at("y").to_doubles(), Doubles(5000, 2 - sum)) << choice;
    EXPECT_EQ(session.run(inputs).at("b").to_doubles().at(0), b) << choice;
  }
  const Tensor one = floats({1}, {1});
  expect_error([&] { session.run({{"x", one}, {"a", one}}); }, R"(input "a": expected float32[5000], got float32[1])");
  expect_error([&] { session.run({{"x", one}, {"hidden", one}}); }, "the model has no such input");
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
