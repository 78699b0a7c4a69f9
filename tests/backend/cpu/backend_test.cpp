#include "support/sessions.h"

namespace kiln::testing {
namespace {

using CpuBackendTest = SessionFixture;

const SessionOptions kOnCpu{.backend = Backend::Cpu, .threads = 2};

TEST_F(CpuBackendTest, TensorsPassBetweenItAndTheGpu) {
  const Session cpu(source_of(doubling({"2"})), kOnCpu);
  const Tensor twice = cpu.run({{"x", floats({2}, {1, 2})}}).at("y");
  const Tensor four_times = open(doubling({"2"})).run({{"x", twice}}).at("y");
  EXPECT_FALSE(twice.on_gpu());
  EXPECT_TRUE(four_times.on_gpu());
  EXPECT_EQ(cpu.run({{"x", four_times}}).at("y").to_doubles(), (Doubles{8, 16}));
}

TEST_F(CpuBackendTest, TheReportHasKernelsAndNoAdapterOrHostNodes) {
  const Report report = Session(source_of(doubling({"2"}, DType::Float64)), kOnCpu).report({.sources = true});
  EXPECT_EQ(report.backend, "cpu");
  EXPECT_EQ(report.threads, 2);
  EXPECT_FALSE(report.adapter);
  EXPECT_TRUE(report.host_nodes.empty());
  EXPECT_EQ(report.kernels.at(0).nodes, Names{"Add twice"});
  EXPECT_EQ(report.kernels.at(0).wgsl, "");
  expect_error([] { Session(source_of(doubling({"2"})), {.backend = Backend::Cpu, .threads = -1}); },
               "threads: expected 1 to 256");
}

TEST_F(CpuBackendTest, ItIsVerifiedProfiledAndFallenBackTo) {
  calls->miscompiles = {"sqrt(", "abs("};
  options.verify = Trial();
  options.fallbacks = {Backend::Cpu};
  options.on_warning = [](const std::string& /*message*/) {};
  const Session session = open(float_input("x", {"2"}) + node("Sqrt", {"x"}, {"y"}) + output("y"));
  EXPECT_EQ(session.report().backend, "cpu");
  EXPECT_EQ(session.report().fallbacks.at(0).backend, "gpu");
  EXPECT_EQ(session.run({{"x", floats({2}, {4, 9})}}).at("y").to_doubles(), (Doubles{2, 3}));
  EXPECT_GT(session.profile({.runs = 3}).total_ms, 0);
}

TEST_F(CpuBackendTest, ACacheGrowsInPlaceAndStaysAValue) {
  const Session session(
      source_of(float_input("past", {"2", "n", "1"}) + float_input("x", {"2", "1", "1"}) +
                node("Concat", {"past", "x"}, {"present"}, int_attribute("axis", 1)) + output("present")),
      kOnCpu);
  const auto append = [&](const Tensor& past, float value) {
    return session.run({{"past", past}, {"x", floats({2, 1, 1}, {value, -value})}}).at("present");
  };
  Tensor history = floats({2, 0, 1}, {});
  for (int token = 0; token < 600; ++token) history = append(history, static_cast<float>(token));
  EXPECT_GT(session.report().memory.spare_cache, 0);
  const Tensor first = append(history, 7);
  const Doubles second = append(history, 8).to_doubles();
  EXPECT_EQ(first.to_doubles()[600], 7);
  EXPECT_EQ((Doubles{second[599], second[600], second[602], second[1201]}), (Doubles{599, 8, -1, -8}));
}

// A GPU that is right must not be blamed where the CPU back end rounds badly.
TEST_F(CpuBackendTest, TheReferenceSettlesADisagreement) {
  // The reference sums in float64 and gets 2, where float32 loses both 1s. The GPU is made to give 2.
  const Fields cancelling = float_input("x", {"5"}) + weight("ones", DType::Float32, {5, 4}, Floats(20, 1)) +
                            node("MatMul", {"x", "ones"}, {"sum"}) + node("Abs", {"sum"}, {"y"}) + output("y");
  const Trial trial{.frames = {{{"x", floats({5}, {1e9, 1, 1, -1e9, 0})}}}, .runs = 1};
  ASSERT_FALSE(Session(source_of(cancelling), kOnCpu).verify(trial).passed);
  calls->miscompiles = {"abs(", "2 + 0 * abs("};
  const Verification settled = open(cancelling).verify(trial);
  EXPECT_TRUE(settled.passed) << settled.summary;
}

TEST(CpuAbort, IsHeardBetweenTheKernelsOfALongRun) {
  constexpr int kProducts = 40;
  constexpr int64_t kSide = 1000;
  Fields graph = float_input("x0", {"n", "n"}) + output("x" + std::to_string(kProducts));
  for (int i = 0; i < kProducts; ++i) {
    const std::string factor = "x" + std::to_string(i);
    graph += node("MatMul", {factor, factor}, {"x" + std::to_string(i + 1)});
  }
  const auto calls = std::make_shared<CountingDevice>(host::open_cpu());
  size_t kernels = 0;
  calls->on_submit = [&](std::span<const host::Dispatch> dispatches) { kernels += dispatches.size(); };
  const Session session(source_of(graph), {.backend = Backend::Cpu, .device = host::adopt(calls)});
  const NamedTensors large{{"x0", floats({kSide, kSide}, Floats(kSide * kSide))}};
  expect_error([&] { session.run(large, {.is_aborted = [&] { return kernels > 0; }}); }, "aborted");
  EXPECT_LT(kernels, kProducts / 2);
  EXPECT_EQ(session.run({{"x0", floats({1, 1}, {-1})}}).begin()->second.to_doubles(), Doubles{1});
}

TEST(CpuAbort, IsHeardInALoad) {
  const SessionOptions options{.backend = Backend::Cpu, .is_aborted = [] { return true; }};
  expect_error([&] { Session(source_of(doubling({"4"})), options); }, "aborted");
}

}  // namespace
}  // namespace kiln::testing
