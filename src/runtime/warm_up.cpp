#include "runtime/warm_up.h"

#include <array>

#include "backend/wgsl/shader.h"
#include "compile/compile.h"
#include "kiln/host.h"
#include "onnx/trace/boundary.h"
#include "runtime/load.h"
#include "runtime/weights.h"

namespace kiln::runtime {
namespace {

constexpr int64_t kWidth = 128;
constexpr int64_t kSide = 16;

struct NodeText {
  const char* output;
  const char* op_type;
  std::array<const char*, 3> inputs;
};

// What most models have: a convolution, a lookup, a norm, attention, and products of many rows and of one.
constexpr auto kNodes = std::to_array<NodeText>({
    {"features", "Conv", {"image", "filters", "bias"}},
    {"positive", "Relu", {"features"}},
    {"columns", "Reshape", {"positive", "flat"}},
    {"rows", "Transpose", {"columns"}},
    {"word", "Gather", {"matrix", "token"}},
    {"sum", "Add", {"rows", "word"}},
    {"normal", "LayerNormalization", {"sum", "bias", "bias"}},
    {"queries", "Gemm", {"normal", "matrix", "bias"}},
    {"scores", "MatMul", {"queries", "columns"}},
    {"shares", "Softmax", {"scores"}},
    {"mixed", "MatMul", {"shares", "normal"}},
    {"gate", "Erf", {"mixed"}},
    {"gated", "Mul", {"mixed", "gate"}},
    {"logits", "MatMul", {"word", "matrix"}},
});

onnx::TensorData weight(const char* name, const onnx::Ints& dims) {
  return {name, DType::Float32, dims, Blob(Bytes(sizeof(float) * onnx::count_of(dims), std::byte{0x3c}))};
}

onnx::Program tiny_model() {
  onnx::ModelProto model{.opsets = {{"", 17}}};
  onnx::GraphProto& graph = model.graph;
  for (const auto& [output, op_type, inputs] : kNodes) {
    graph.nodes.push_back(
        {.op_type = op_type, .inputs = {inputs.begin(), std::ranges::find(inputs, nullptr)}, .outputs = {output}});
  }
  const std::array<int64_t, 2> flat{kWidth, -1};
  const auto flat_bytes = std::as_bytes(std::span(flat));
  graph.initializers.push_back({"flat", DType::Int64, {2}, Blob(Bytes(flat_bytes.begin(), flat_bytes.end()))});
  graph.initializers.push_back(weight("filters", {kWidth, 4, 3, 3}));
  graph.initializers.push_back(weight("matrix", {kWidth, kWidth}));
  graph.initializers.push_back(weight("bias", {kWidth}));
  graph.inputs.push_back({.name = "image", .kind = onnx::ValueKind::Tensor, .dtype = DType::Float32});
  graph.inputs.push_back({.name = "token", .kind = onnx::ValueKind::Tensor, .dtype = DType::Int64});
  graph.inputs[0].shape = {{1}, {4}, {}, {kSide}};
  graph.inputs[1].shape.emplace(1, onnx::Dimension{1});
  for (const char* name : {"gated", "logits"}) graph.outputs.push_back({.name = name});
  return load_program(std::move(model), {});
}

onnx::Frame tiny_inputs(int64_t height) {
  return {.values = {placeholder_input(DType::Float32, {1, 4, height, kSide}), placeholder_input(DType::Int64, {1})}};
}

}  // namespace

Task<plan::Plan> warm_up(int round) {
  onnx::Tracer tracer(tiny_model());
  const onnx::Segment segment = co_await tracer.trace(tiny_inputs(kSide + round));
  plan::Plan plan = co_await compile::compile(*segment.graph, {});
  for (const std::vector<plan::Kernel>* kernels : {&plan.load_kernels, &plan.kernels}) {
    for (const auto dispatch : plan::dispatches_of(*kernels)) {
      co_await Yield();
      wgsl::generate(plan, dispatch);
    }
  }
  co_return plan;
}

}  // namespace kiln::runtime

bool kiln::host::warm_up() {
  static int rounds = 0;
  static std::optional<Task<plan::Plan>> task;
  if (!task) task.emplace(runtime::warm_up(rounds++));
  if (task->resume().kind == Suspension::Kind::Done) task.reset();
  return !task;
}
