// Plans and shaders are written by hand here, so that the executor is tested apart from the compiler.
#include "base/text.h"
#include "exec/loader.h"
#include "runtime/memory_source.h"
#include "support/counting_device.h"
#include "support/expect_error.h"
#include "support/read_buffer.h"

namespace kiln::exec {
namespace {

using Floats = std::vector<float>;
using plan::Role;
using testing::expect_error;

Bytes bytes_of(const Floats& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

struct Draft {
  int buffer(Role role, const Expr& count, Blob data = {}) {
    const int index = static_cast<int>(plan.buffers.size());
    plan.buffers.push_back(
        {.role = role, .name = cat("b", index), .bytes = ceil_div(count, 4) * 16, .data = std::move(data)});
    if (role == Role::Scratch) plan.buffers.back().slot = plan.slot_count++;
    if (role == Role::Input) plan.inputs.push_back(index);
    if (role == Role::Output) plan.outputs.push_back(index);
    return index;
  }

  plan::Plan plan;
  CompiledPlan shaders;
};

/// to[first + i] = from[i] * factor + addend[i % 4], for i below `count`.
backend::CompiledKernel scale(int to, int from, int addend, const Expr& count, double factor, int first = 0) {
  return {.code = R"(
            @group(0) @binding(0) var<uniform> u: vec4u;
            @group(0) @binding(1) var<storage, read_write> result: array<f32>;
            @group(0) @binding(2) var<storage, read> x: array<f32>;
            @group(0) @binding(3) var<storage, read> addend: array<f32>;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
              if (id.x < u.x) { result[u.z + id.x] = x[id.x] * bitcast<f32>(u.y) + addend[id.x % 4]; }
            })",
          .bindings = {{to, true}, {from}, {addend}},
          .uniforms = {count, cast(Type::F32, factor), first},
          .workgroups = ceil_div(count, 64)};
}

class ExecutableTest : public ::testing::Test {
 protected:
  std::unique_ptr<Executable> load(const Draft& draft, int64_t batch_bytes = kBatchBytes) {
    auto executable = std::make_unique<Executable>(context, workspace, draft.plan);
    exec::load(*executable, draft.shaders, {}, batch_bytes).get();
    return executable;
  }

  BufferRef upload(const Floats& values) {
    BufferRef buffer = context.buffers->acquire(padded_size(4 * std::ssize(values)));
    device->write(buffer->id, bytes_of(values));
    return buffer;
  }

  BufferRef run(Executable& executable, const BufferRef& input, int64_t count) {
    const Executable::Run encoded = executable.encode({count}, {input});
    device->submit(encoded.dispatches);
    return encoded.outputs.front();
  }

  Floats read(const BufferRef& buffer, int count) {
    const Bytes bytes = testing::read_buffer(*buffer, 4 * count).get();
    const auto* values = reinterpret_cast<const float*>(bytes.data());
    return {values, values + count};
  }

  /// y = x + 2 * (w * factor + w), with w = 1, 2, 3, 4 read from a source, and the bracket prepared at load.
  Draft biased(double factor) {
    Draft draft;
    const Expr count = symbol(0);
    const int x = draft.buffer(Role::Input, count);
    const int raw = draft.buffer(Role::Weight, 4, Blob(source, 0, 16));
    const int bias = draft.buffer(Role::Prepared, 4);
    const int between = draft.buffer(Role::Scratch, count);
    const int y = draft.buffer(Role::Output, count);
    draft.shaders = {{scale(bias, raw, raw, 4, factor)},
                     {scale(between, x, bias, count, 1), scale(y, between, bias, count, 1)}};
    return draft;
  }

  std::shared_ptr<const Source> source = std::make_shared<runtime::MemorySource>(bytes_of({1, 2, 3, 4}));
  std::shared_ptr<testing::CountingDevice> device = std::make_shared<testing::CountingDevice>();
  Context context{device, {.default_limits = true}};
  Workspace workspace;
};

TEST_F(ExecutableTest, ASteadyRunIsOneSubmitAndNothingElse) {
  const auto executable = load(biased(1));
  EXPECT_EQ(device->made.pipelines, 1);
  BufferRef state = upload({0, 0, 0, 0, 0});
  for (int i = 0; i < 2; ++i) state = run(*executable, state, 5);

  device->made = {};
  for (int i = 0; i < 8; ++i) state = run(*executable, state, 5);
  EXPECT_EQ(device->made.submits, 8);
  EXPECT_EQ(device->made.buffers + device->made.pipelines + device->made.groups + device->made.writes, 0);
  EXPECT_EQ(read(state, 5), (Floats{40, 80, 120, 160, 40}));
}

TEST_F(ExecutableTest, GrowingSizesAllocateAndBindRarely) {
  const auto executable = load(biased(0));
  const BufferRef input = upload(Floats(3000, 1));
  device->made = {};
  for (int count = 2000; count < 3000; count += 5) {
    EXPECT_EQ(read(run(*executable, input, count), count).back(), 1 + 2 * ((count - 1) % 4 + 1));
  }
  EXPECT_LE(device->made.buffers, 12);
  EXPECT_EQ(device->made.pipelines, 0);
  EXPECT_LE(device->made.groups, 12);
}

TEST_F(ExecutableTest, PlansShareWeightsOnlyWhereTheyWereMadeAlike) {
  const auto first = load(biased(1));
  EXPECT_EQ(workspace.weights.resident_bytes(), 16);  // the raw weight is gone

  device->made = {};
  const auto same = load(biased(1));
  EXPECT_EQ(device->made.submits, 0);
  EXPECT_EQ(workspace.weights.resident_bytes(), 16);

  const auto other_uniform = load(biased(2));
  source = std::make_shared<runtime::MemorySource>(bytes_of({5, 6, 7, 8}));
  const auto other_source = load(biased(1));
  const BufferRef zeros = upload({0, 0});
  EXPECT_EQ(read(run(*same, zeros, 2), 2), (Floats{4, 8}));
  EXPECT_EQ(read(run(*other_uniform, zeros, 2), 2), (Floats{6, 12}));
  EXPECT_EQ(read(run(*other_source, zeros, 2), 2), (Floats{20, 24}));
}

TEST_F(ExecutableTest, ABufferWithSeveralWritersIsKnownByAllOfThem) {
  const auto joined = [&](float head) {
    Draft draft;
    const int x = draft.buffer(Role::Input, 2);
    const int a = draft.buffer(Role::Weight, 2, Blob(bytes_of({head, head})));
    const int b = draft.buffer(Role::Weight, 2, Blob(bytes_of({7, 8})));
    const int both = draft.buffer(Role::Prepared, 4);
    draft.plan.outputs = {both, x};
    draft.shaders.load = {scale(both, a, a, 2, 0), scale(both, b, b, 2, 0, 2)};
    return load(draft, /*batch_bytes=*/1);
  };
  const auto one = joined(1);
  const auto two = joined(2);
  const auto one_again = joined(1);
  const BufferRef input = upload({0, 0});
  EXPECT_EQ(read(run(*one, input, 2), 4), (Floats{1, 1, 7, 8}));
  EXPECT_EQ(read(run(*two, input, 2), 4), (Floats{2, 2, 7, 8}));
  EXPECT_EQ(run(*one_again, input, 2), run(*one, input, 2));
  EXPECT_EQ(one->encode({2}, {input}).outputs[1], input);
}

TEST_F(ExecutableTest, RawWeightsAreFreedBatchByBatch) {
  constexpr int kCount = 4096;
  constexpr int kLayers = 16;
  Draft draft;
  for (int layer = 0; layer < kLayers; ++layer) {
    const int raw = draft.buffer(Role::Weight, kCount, Blob(bytes_of(Floats(kCount, layer))));
    draft.plan.outputs.push_back(draft.buffer(Role::Prepared, kCount));
    draft.shaders.load.push_back(scale(draft.plan.outputs.back(), raw, raw, kCount, 2));
  }
  const auto executable = load(draft, 2 * 4 * kCount);
  EXPECT_EQ(device->made.submits, kLayers / 2);
  EXPECT_EQ(context.buffers->held_bytes(), kLayers * 4 * kCount);
  EXPECT_LE(context.buffers->peak_bytes(), (kLayers + 2) * 4 * kCount + kLayers * 256);

  const std::vector<BufferRef> outputs = executable->encode({}, {}).outputs;
  for (int layer = 0; layer < kLayers; ++layer) EXPECT_EQ(read(outputs[layer], kCount).back(), 3 * layer);
}

TEST_F(ExecutableTest, RunningOutOfMemorySaysHowMuchWasNeeded) {
  device->fails_allocation = true;
  expect_error([&] { load(biased(0)); }, "the model's weights need 16 bytes");
  device->fails_allocation = false;
  const auto executable = load(biased(0));
  const BufferRef input = upload(Floats(1000));
  device->fails_allocation = true;
  expect_error([&] { run(*executable, input, 1000); }, "this run needs 16 bytes for weights and 12000 for activations");
  device->fails_allocation = false;
  EXPECT_EQ(read(run(*executable, input, 2), 2), (Floats{2, 4}));
}

TEST_F(ExecutableTest, AShaderThatFailsIsRefusedEachTimeAndSpoilsNoOther) {
  Draft broken = biased(0);
  broken.shaders.run[1].code += "nonsense";
  for (int i = 0; i < 2; ++i) expect_error([&] { load(broken); }, "cannot compile");
  EXPECT_EQ(read(run(*load(biased(0)), upload({0, 0}), 2), 2), (Floats{2, 4}));
}

TEST_F(ExecutableTest, AShaderThatFailsSpoilsNoLoadBesideIt) {
  const auto of_another_load = context.pipelines.request({.code = "nonsense"});
  EXPECT_EQ(read(run(*load(biased(0)), upload({0, 0}), 2), 2), (Floats{2, 4}));
}

TEST_F(ExecutableTest, UnusedPipelinesAreBounded) {
  std::vector<host::PipelineId> ids;
  for (size_t i = 0; i < PipelineCache::kMaxUnused + 10; ++i) {
    const auto pipeline = context.pipelines.request({.code = cat("// ", i)});
    pipeline->compiled = true;
    ids.push_back(pipeline->id);
  }
  const host::Ticket all_tried = device->await_pipelines(ids);
  device->wait(all_tried);
  device->abandon(all_tried);
  context.pipelines.trim();
  EXPECT_EQ(device->live.pipelines, PipelineCache::kMaxUnused);
}

}  // namespace
}  // namespace kiln::exec
