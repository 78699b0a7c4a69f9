#include "runtime/session.h"

#include <random>
#include <thread>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

using SessionTest = SessionFixture;

Doubles run_to_y(const Session& session, const Tensor& x) { return session.run({{"x", x}}).at("y").to_doubles(); }

Tensor int64s(const Dims& values) { return {DType::Int64, {std::ssize(values)}, std::as_bytes(std::span(values))}; }

/// y = x times a 64x64 matrix of ones.
Fields summing() {
  return float_input("x", {"rows", "64"}) + weight("w", DType::Float32, {64, 64}, Floats(64 * 64, 1)) +
         node("MatMul", {"x", "w"}, {"y"}) + output("y");
}

TEST_F(SessionTest, BothBackEndsRunAndSayWhatTheyAre) {
  for (const Backend backend : {Backend::Gpu, Backend::Reference}) {
    options.backend = backend;
    const Session session = Session::from_bytes(model_of(doubling({"n", "2"})), options);
    EXPECT_EQ(to_string(session.inputs().at(0)), "float32[n,2]");
    const Tensor y = session.run({{"x", floats({1, 2}, {1, 2})}}).at("y");
    EXPECT_EQ(y.on_gpu(), backend == Backend::Gpu);
    EXPECT_EQ(y.to_doubles(), (Doubles{2, 4}));
    EXPECT_EQ(session.report().backend, backend == Backend::Gpu ? "gpu" : "reference");
    EXPECT_EQ(session.run({{"x", floats({0, 2}, {})}}).at("y").shape(), (Dims{0, 2}));
  }
}

TEST_F(SessionTest, StaticShapesCompileAtLoad) {
  options.dimensions = {{"n", 3}};
  const Session session = open(doubling({"n"}));
  const Report report = session.report();
  ASSERT_EQ(report.kernels.size(), 1);
  EXPECT_EQ(report.kernels[0].nodes, std::vector<std::string>{"Add twice"});
  EXPECT_EQ(report.memory.activations, 32);
  EXPECT_EQ(run_to_y(session, floats({3}, {1, 2, 3})), (Doubles{2, 4, 6}));
  EXPECT_EQ(session.report().compilations, 1);
}

TEST_F(SessionTest, SessionsOnADeviceSharePipelines) {
  const Session first = open(doubling({"8"}));
  const Session second = open(doubling({"8"}));
  EXPECT_EQ(calls->made.pipelines, 1);
}

TEST_F(SessionTest, ASteadyRunWithStateFedBackIsOneSubmit) {
  const Session session = open(doubling({"2"}));
  Tensor state = floats({2}, {1, 3});
  for (int i = 0; i < 4; ++i) state = session.run({{"x", state}}).at("y");
  calls->made = {};
  for (int i = 0; i < 6; ++i) state = session.run({{"x", state}}).at("y");
  const CountingDevice::Counts made = calls->made;
  EXPECT_EQ(made.submits, 6);
  EXPECT_EQ(made.buffers + made.pipelines + made.groups + made.writes + made.reads, 0);
  EXPECT_EQ(state.to_doubles(), (Doubles{1024, 3072}));
}

TEST_F(SessionTest, OutputsBelongToTheCallerAndOutliveTheirSession) {
  std::vector<Tensor> outputs;
  {
    const Session session = open(doubling({"1"}));
    for (const float x : {1, 2, 3}) outputs.push_back(session.run({{"x", floats({1}, {x})}}).at("y"));
  }
  EXPECT_EQ(run_to_y(open(doubling({"1"})), outputs[0]), Doubles{4});
  EXPECT_EQ(run_to_y(Session(source_of(doubling({"1"})), {.backend = Backend::Reference}), outputs[1]), Doubles{8});
  options.device.reset();
  EXPECT_EQ(outputs[2].to_doubles(), Doubles{6});
}

TEST_F(SessionTest, BadInputsAreNamedAndLeaveTheSessionUsable) {
  const Session session = open(doubling({"batch", "3", "2", "2"}));
  const Tensor good = floats({1, 3, 2, 2}, Floats(12, 1));
  const auto expect_refused = [&](const NamedTensors& inputs, std::string_view message) {
    expect_error([&] { session.run(inputs); }, message);
  };
  expect_refused({{"X", good}}, R"(input "X": the model has no such input; it takes "x")");
  expect_refused({}, R"(input "x": expected float32[batch,3,2,2], but it is missing)");
  expect_refused({{"x", Tensor(DType::Int32, good.shape(), good.data())}},
                 R"(input "x": expected float32[batch,3,2,2], got int32[1,3,2,2])");
  expect_refused({{"x", floats({3, 2, 2}, Floats(12))}}, "got float32[3,2,2]; the batch axis seems to be missing");
  expect_refused({{"x", floats({1, 2, 2, 3}, Floats(12))}}, "got float32[1,2,2,3]; the image looks channels-last");
  expect_refused({{"x", floats({1, 3, 4, 1}, Floats(12))}}, "got float32[1,3,4,1]");
  expect_refused({{"x", host::allocate(host::adopt(calls), good.dtype(), good.shape())}}, "on another device");
  EXPECT_EQ(run_to_y(session, good), Doubles(12, 2));
}

TEST_F(SessionTest, ChangingSizesSettleOnFewPlansAndOneCopyOfTheWeights) {
  const Session session = open(summing());
  std::mt19937 random(1);
  for (int i = 0; i < 30; ++i) {
    const int64_t rows = i == 10 ? 1 : 2 + random() % 40;
    EXPECT_EQ(run_to_y(session, floats({rows, 64}, Floats(rows * 64, i))), Doubles(rows * 64, 64 * i)) << rows;
  }
  const Report report = session.report();
  EXPECT_GE(report.compilations, 2);
  EXPECT_LE(report.compilations, 6);
  EXPECT_EQ(report.memory.weights, 64 * 64 * 4);
  run_to_y(session, floats({12, 64}, Floats(12 * 64)));
  EXPECT_EQ(session.report().kernels.at(0).flops, 2 * 12 * 64 * 64);
}

TEST_F(SessionTest, ThePlanCacheIsBounded) {
  const Session session = open(float_input("x", {"1"}) + named_input("shape", DType::Int64, {"rank"}) +
                               node("Relu", {"x"}, {"r"}) + node("Expand", {"r", "shape"}, {"y"}) + output("y"));
  constexpr size_t kRanks = runtime::PlanCache::kMaxSegments + 4;
  for (size_t rank = 1; rank <= kRanks; ++rank) {
    EXPECT_EQ(session.run({{"x", floats({1}, {5})}, {"shape", int64s(Dims(rank, 1))}}).at("y").shape(), Dims(rank, 1));
  }
  EXPECT_EQ(session.report().compilations, kRanks);
  EXPECT_EQ(runtime::Access::state(session).plans->segments.at(0).size(), runtime::PlanCache::kMaxSegments);
}

TEST_F(SessionTest, AHostInputDecidesAShapeWithoutAReadBack) {
  const Session session = open(float_input("x", {"6"}) + named_input("shape", DType::Int64, {"2"}) +
                               node("Relu", {"x"}, {"r"}) + node("Reshape", {"r", "shape"}, {"y"}) + output("y"));
  const Tensor x = floats({6}, {1, 2, 3, 4, 5, -6});
  for (const Dims& shape : {Dims{2, 3}, Dims{3, 2}})
    EXPECT_EQ(session.run({{"x", x}, {"shape", int64s(shape)}}).at("y").shape(), shape);
  EXPECT_EQ(calls->made.reads, 0);
  EXPECT_TRUE(session.report().read_backs.empty());
}

TEST_F(SessionTest, AShapeThatDependsOnDataReadsBackOnlyItsCount) {
  const Session session =
      open(float_input("x", {"300"}) + node("Relu", {"x"}, {"r"}) + node("NonZero", {"r"}, {"y"}) + output("y"));
  Floats x(300, -1);
  x[7] = x[200] = 1;
  const Tensor y = session.run({{"x", floats({300}, x)}}).at("y");
  EXPECT_EQ(calls->made.reads, 1);
  EXPECT_EQ(y.to_doubles(), (Doubles{7, 200}));
  ASSERT_EQ(session.report().read_backs.size(), 1);
  EXPECT_TRUE(session.report().read_backs[0].node.starts_with("NonZero"));
}

TEST_F(SessionTest, HostArithmeticIsReportedOrRefused) {
  const Fields model = doubling({"1"}, DType::Float64);
  const Doubles x{1 + 0x1p-40};
  const Session session = open(model);
  EXPECT_EQ(run_to_y(session, {DType::Float64, {1}, std::as_bytes(std::span(x))}), Doubles{2 * x[0]});
  ASSERT_EQ(session.report().host_nodes.size(), 1);
  EXPECT_EQ(session.report().host_nodes[0].node, "Add twice");
  EXPECT_NE(session.report().host_nodes[0].reason.find("float64"), std::string::npos);

  options.allow_host = false;
  expect_error([&] { open(model); }, "Add twice would run on the host");
}

TEST_F(SessionTest, DefaultLimitsSplitATensorThatIsTooLarge) {
  calls->limits.max_binding_bytes = calls->limits.max_buffer_bytes = 1 << 30;
  EXPECT_EQ(Session(source_of(doubling({"40000000"})), {.device = host::adopt(calls)}).report().kernels.size(), 1);
  options.device = host::adopt(calls, {.default_limits = true});
  EXPECT_EQ(open(doubling({"40000000"})).report().kernels.size(), 2);
}

TEST_F(SessionTest, ReleasingItFreesItsMemoryAtOnce) {
  const Session other = open(doubling({"n"}));
  const Fields squared = float_input("x", {"2", "2"}) + weight("w", DType::Float32, {2, 2}, Floats{1, 2, 3, 4}) +
                         node("MatMul", {"x", "w"}, {"h"}) + node("MatMul", {"h", "h"}, {"y"}) + output("y");
  open(squared).run({{"x", floats({2, 2}, {1, 2, 3, 4})}});
  EXPECT_GT(other.report().memory.peak, 0);
  EXPECT_EQ(other.report().memory.held, 0);
}

TEST_F(SessionTest, DeviceFaultsAreErrorsAndPass) {
  const Session session = open(doubling({"n"}));
  const Tensor x = floats({2}, {1, 2});
  for (bool* fault : {&calls->fails_polls, &calls->fails_allocation}) {
    *fault = true;
    expect_error([&] { run_to_y(session, x); }, "GPU");
    *fault = false;
  }
  EXPECT_EQ(run_to_y(session, x), (Doubles{2, 4}));
}

TEST_F(SessionTest, AnEndlessLoopWaitsNowAndThenAndCanBeAborted) {
  const Fields body = input("i", DType::Int64, {}) + input("go", DType::Bool, {}) + float_input("v", {"2"}) +
                      node("Neg", {"v"}, {"w"}) + output("go") + output("w");
  const Session session = open(float_input("x", {"2"}) + input("count", DType::Int64, {}) +
                               node("Loop", {"count", "", "x"}, {"y"}, graph_attribute("body", body)) + output("y"));
  const auto inputs = [](int64_t count) {
    return NamedTensors{{"x", floats({2}, {1, 2})}, {"count", {DType::Int64, {}, bytes_from(Dims{count})}}};
  };
  const RunOptions abort{.is_aborted = [&] { return calls->made.submits > 1000; }};
  expect_error([&] { session.run(inputs(1 << 27), abort); }, "the run was aborted");
  EXPECT_EQ(session.run(inputs(3)).at("y").to_doubles(), (Doubles{-1, -2}));
  // So many iterations share one plan, and the first count was too large for that.
  const int64_t before = calls->made.submits;
  expect_error([&] { session.run(inputs(1 << 20), {.is_aborted = [&] { return calls->made.submits > before + 3; }}); },
               "the run was aborted");
  EXPECT_EQ(session.run(inputs(301)).at("y").to_doubles(), (Doubles{-1, -2}));
  calls->is_slow = true;
  EXPECT_TRUE(host::start_run(session, host::order_inputs(session, inputs(1 << 27)))->advance());
}

TEST_F(SessionTest, ReleasingASessionFreesItsMemory) {
  for (int i = 0; i < 20; ++i) {
    run_to_y(open(summing()), floats({2, 64}, Floats(128)));
    EXPECT_LE(calls->live.buffers, 1);  // the output, which was let go of after the session
    EXPECT_EQ(calls->live.groups, 0);
  }
}

TEST(SessionThreadsTest, RunsFromSeveralThreadsAreRight) {
  const Session session(source_of(doubling({"n"})));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&session, thread] {
      for (int size = 1; size < 40; ++size) {
        const auto value = static_cast<float>(100 * thread + size);
        EXPECT_EQ(run_to_y(session, floats({size}, Floats(size, value))), Doubles(size, 2 * value));
      }
    });
  }
}

}  // namespace
}  // namespace kiln::testing
