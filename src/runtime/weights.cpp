#include "runtime/weights.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "exec/buffer_io.h"
#include "kiln/host.h"
#include "onnx/lower/code.h"
#include "runtime/restore.h"

namespace kiln::runtime {
namespace {

using exec::Weight;
using exec::WeightRef;

/// Puts a Weight in front of the data of each tensor that is in a file or is large.
class Redirector {
 public:
  // The load has made these objects, and no plan has seen them yet.
  void visit(const onnx::GraphProto& graph) {
    for (const onnx::TensorData& tensor : graph.initializers) redirect(const_cast<onnx::TensorData&>(tensor));
    for (const onnx::NodeProto& node : graph.nodes) visit(node.attributes);
  }

  void visit(const std::vector<onnx::Attribute>& attributes) {
    for (const onnx::Attribute& attribute : attributes) {
      if (attribute.tensor) redirect(const_cast<onnx::TensorData&>(*attribute.tensor));
      if (attribute.graph) visit(*attribute.graph);
    }
  }

  std::vector<std::shared_ptr<Weight>> weights;

 private:
  void redirect(onnx::TensorData& tensor) {
    const Blob data = tensor.data;
    const bool is_small = data.size() * 8 / bits_of(tensor.dtype) <= plan::kMostFoldedElements;
    if (is_small && !data.source()) return;
    // Tied weights may name the same external data.
    WeightRef& weight = by_range_[{data.source(), data.offset(), data.size()}];
    if (!weight || !data.source())
      weight = weights.emplace_back(std::make_shared<Weight>(data, is_small || tensor.dtype == DType::Float64));
    tensor.data = Blob(weight, 0, data.size());
  }

  std::map<std::tuple<const Source*, int64_t, int64_t>, WeightRef> by_range_;
};

bool casts_to_float16(const onnx::Instruction& instruction) {
  constexpr int64_t kFloat16 = 10;
  return instruction.origin.op_type == "Cast" && std::ranges::any_of(instruction.attributes, [](const auto& named) {
           return named.name == "to" && named.attribute->ints == onnx::Ints{kFloat16};
         });
}

/// Those that some run may read, in the order of their first use. Uses for which `is_left_out` holds do not count.
std::vector<WeightRef> weights_of(const onnx::Program& program,
                                  bool (*is_left_out)(const onnx::Instruction&) = nullptr) {
  std::vector<WeightRef> weights;
  std::set<WeightRef> seen;
  const auto add = [&](const onnx::TensorData* tensor) {
    const WeightRef weight = tensor ? Weight::of(tensor->data) : nullptr;
    if (weight && seen.insert(weight).second) weights.push_back(weight);
  };
  for (const onnx::Instruction& instruction : program.code->instructions) {
    const auto is_unused = [](int output) { return output == onnx::kNoValue; };
    if (instruction.opcode == onnx::Opcode::Compute && std::ranges::all_of(instruction.outputs, is_unused)) continue;
    if (is_left_out && is_left_out(instruction)) continue;
    for (const int input : instruction.inputs) {
      if (input != onnx::kNoValue) add(program.code->values[input].weight);
    }
    for (const onnx::NamedAttribute& named : instruction.attributes) add(named.attribute->tensor.get());
  }
  return weights;
}

bool belongs_on_host(const Session::State& session, const Weight& weight) {
  return !session.device || weight.stays_on_host();
}

/// `weight`, and after it those that are worth fetching with it: `most` in all, or for the reference back end all.
std::vector<WeightRef> fetched_with(const Session::State& session, const WeightRef& weight, size_t most) {
  std::vector<WeightRef> wanted{weight};
  const std::vector<WeightRef> weights = weights_of(session.program());
  if (!session.device) most = weights.size();
  const auto first = session.device ? std::ranges::find(weights, weight) : weights.begin();
  for (auto next = first; next != weights.end() && wanted.size() < most; ++next) {
    if (*next != weight && !(*next)->is_at_hand()) wanted.push_back(*next);
  }
  return wanted;
}

}  // namespace

onnx::Program load_program(onnx::ModelProto model, const onnx::LoadOptions& options) {
  onnx::Program program = onnx::load(std::move(model), options);
  Redirector redirector;
  redirector.visit(program.code->model.graph);
  for (const onnx::FunctionProto& function : program.code->model.functions) {
    redirector.visit(function.body);
    redirector.visit(function.defaults);
  }
  const std::vector<WeightRef> in_order = weights_of(program);
  const std::set<WeightRef> used(in_order.begin(), in_order.end());
  const std::vector<WeightRef> unrounded = weights_of(program, casts_to_float16);
  const std::set<WeightRef> exact(unrounded.begin(), unrounded.end());
  for (const std::shared_ptr<Weight>& weight : redirector.weights) {
    if (!used.contains(weight)) weight->close_file();
    if (!exact.contains(weight)) weight->allow_rounding();
  }
  return program;
}

Task<> take_weights(Session::State& session) {
  const std::vector<WeightRef> weights = weights_of(session.program());
  exec::WeightStore& store = session.workspace.weights;
  std::vector<exec::BufferRef> uploads;
  try {
    for (const WeightRef& weight : weights) {
      co_await Yield();
      if (store.holds(*weight)) continue;
      if (!belongs_on_host(session, *weight)) {
        const exec::WeightPages pages = co_await restore_on_device(session, weight);
        store.keep_raw(weight, *context_of(*session.device).buffers);
        for (const exec::BufferRef& page : pages.buffers) uploads.push_back(page);
      } else if (!weight->is_at_hand() || weight->host_copy()) {
        store.keep_on_host(weight, co_await restore_on_host(weight));
      }
    }
  } catch (const exec::AllocationError& error) {
    int64_t bytes = 0;
    for (const WeightRef& weight : weights) bytes += weight->size();
    fail(error.what(), "; the model's weights need ", bytes, " bytes");
  }
  co_await exec::writes_done(std::move(uploads));
}

Task<> fetch_weight(Session::State& session, WeightRef weight, std::vector<std::shared_ptr<const std::byte>>& fetched) {
  for (std::vector wanted = fetched_with(session, weight, fetched.size() + 1); !wanted.empty(); wanted.pop_back()) {
    fetched.push_back(co_await restore_on_host(wanted.back()));
    if (wanted.size() == 1 || !session.device) session.workspace.weights.keep_on_host(wanted.back(), fetched.back());
  }
}

void close_files(Session::State& session) {
  for (const exec::WeightRef& weight : weights_of(session.program())) {
    if (belongs_on_host(session, *weight))
      session.workspace.weights.keep_on_host(weight, restore_on_host(weight).get());
    weight->close_file();
  }
}

}  // namespace kiln::runtime
