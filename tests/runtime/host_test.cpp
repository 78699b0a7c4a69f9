#include "support/sessions.h"

namespace kiln::testing {
namespace {

class HostTest : public SessionFixture {
 protected:
  HostTest() { calls->is_slow = true; }

  template <class Result>
  Result finish(const std::unique_ptr<host::DriverFor<Result>>& task) {
    while (const std::optional<host::Ticket> ticket = task->advance()) calls->wait(*ticket);
    return task->take();
  }

  void fill(host::BufferId buffer, const Floats& values) { calls->write(buffer, std::as_bytes(std::span(values))); }
};

TEST_F(HostTest, RunsInterleaveOnOneSession) {
  const Session session = finish(host::start_load(source_of(doubling({"n"})), options));
  const auto first = host::start_run(session, {floats({2}, {1, 2})});
  const auto second = host::start_run(session, {floats({3}, {3, 4, 5})});
  EXPECT_TRUE(first->advance());
  EXPECT_TRUE(second->advance());
  const Tensor second_output = finish(second).at(0);
  EXPECT_EQ(finish(first).at(0).to_doubles(), (Doubles{2, 4}));
  EXPECT_EQ(second_output.to_doubles(), (Doubles{6, 8, 10}));
  EXPECT_FALSE(host::start_run(session, {floats({3}, {3, 4, 5})})->advance());
}

TEST_F(HostTest, AnAbandonedTaskLeavesNothing) {
  EXPECT_TRUE(host::start_load(source_of(doubling({"4"})), options)->advance());
  EXPECT_EQ(calls->live_tickets, 0);
  EXPECT_EQ(calls->live.buffers, 0);
}

TEST_F(HostTest, MisuseIsAnError) {
  const auto run = host::start_run(open(doubling({"4"})), {});
  expect_error([&] { run->advance(); }, "expected 1 inputs, got 0");
  expect_error([&] { run->advance(); }, "already failed");
  expect_error([&] { host::start_load(source_of(doubling({"4"})), {})->advance(); }, "needs a device");
}

TEST_F(HostTest, ALoadFallsBackWhereTheGpuCannotBeOpened) {
  const host::OpenGpu refuse = []() -> Device { throw Error("there is no GPU"); };
  const auto load = [&] { return finish(host::start_load(source_of(doubling({"2"})), options, refuse)); };
  expect_error(load, "there is no GPU");
  Names warnings;
  options.fallbacks = {Backend::Reference};
  options.on_warning = [&](const std::string& message) { warnings.push_back(message); };
  EXPECT_EQ(load().report().fallbacks.at(0).reason, "there is no GPU");
  EXPECT_EQ(warnings, Names{"falling back to the reference back end; gpu: there is no GPU"});
}

TEST_F(HostTest, AnOperatorIsAModel) {
  const host::Operator best{.type = "ArgMax",
                            .attributes = {{"axis", -1}, {"keepdims", 0}},
                            .inputs = {{"x", DType::Float32}},
                            .outputs = {"y"}};
  const Session session = finish(host::start_load(best, options));
  const Tensor y = finish(host::start_run(session, {floats({2, 3}, {1, 5, 2, 9, 0, 3})})).at(0);
  EXPECT_EQ(y.shape(), Dims{2});
  EXPECT_EQ(y.to_doubles(), (Doubles{1, 0}));
}

TEST_F(HostTest, StateGoesBackWhereTheHostReportsAFailure) {
  options.state = {{"y", "x"}};
  const Session session = open(doubling({"1"}) + node("Neg", {"x"}, {"seen"}) + output("seen"));
  const auto run = [&](const std::optional<Tensor>& x) {
    return finish(host::start_run(session, {x})).at(0).to_doubles();
  };
  run(floats({1}, {1}));
  const uint32_t first = host::latest_state(session);
  EXPECT_EQ(run({}), Doubles{-2});
  host::settle_state(session, first, /*is_sound=*/true);
  host::settle_state(session, host::latest_state(session), /*is_sound=*/false);
  EXPECT_EQ(host::latest_state(session), first);
  EXPECT_EQ(run({}), Doubles{-2});
}

TEST_F(HostTest, TheHostFillsATensorItself) {
  const Tensor x = host::allocate(device(), DType::Float32, {3});
  fill(host::buffer_of(device(), x), {1, 2, 3});
  EXPECT_EQ(finish(host::start_run(open(doubling({"3"})), {x})).at(0).to_doubles(), (Doubles{2, 4, 6}));
}

TEST_F(HostTest, AForeignBufferIsReadAtEachRunAndSharedWithNoOutput) {
  const Session session = open(doubling({"3"}) + node("Identity", {"x"}, {"same"}) + output("same"));
  for (const int64_t capacity : {12, 16}) {
    const host::BufferId buffer = calls->create_buffer(capacity, host::Usage::Storage);
    const Tensor x = host::wrap(device(), buffer, capacity, DType::Float32, {3});
    fill(buffer, {1, 2, 3});
    const std::vector<Tensor> first = finish(host::start_run(session, {x}));
    fill(buffer, {4, 5, 6});
    const std::vector<Tensor> second = finish(host::start_run(session, {x}));
    calls->destroy_buffer(buffer);
    EXPECT_EQ(first.at(1).to_doubles(), (Doubles{1, 2, 3}));
    EXPECT_EQ(second.at(0).to_doubles(), (Doubles{8, 10, 12}));
  }
  expect_error([&] { host::wrap(device(), {}, 8, DType::Float32, {3}); }, "takes 12 bytes, got 8");
}

}  // namespace
}  // namespace kiln::testing
