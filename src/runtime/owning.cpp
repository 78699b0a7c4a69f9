#include "runtime/owning.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "kiln/host.h"
#include "onnx/lower/code.h"
#include "runtime/compile_job.h"

namespace kiln::runtime {
namespace {

using exec::Weight;
using exec::WeightRef;

/// Puts a Weight in front of the data of each tensor that is in a file or is large.
class Redirector {
 public:
  // The reader has made these objects, and nothing else has seen them yet.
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

}  // namespace

onnx::Program load_program(onnx::ModelProto model, const onnx::LoadOptions& options) {
  Redirector redirector;
  redirector.visit(model.graph);
  for (const onnx::FunctionProto& function : model.functions) {
    redirector.visit(function.body);
    redirector.visit(function.defaults);
  }
  onnx::Program program = onnx::load(std::move(model), options);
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

WeightTaker::WeightTaker(Session::State& session) : session_(session), weights_(weights_of(session.program())) {}

bool WeightTaker::step(exec::Waits& waits) {
  if (gives_way(session_.device, waits)) return false;
  try {
    if (taken_ < weights_.size()) {
      if (take_next(waits)) ++taken_;
      return false;
    }
  } catch (const exec::AllocationError& error) {
    int64_t bytes = 0;
    for (const WeightRef& weight : weights_) bytes += weight->size();
    fail(error.what(), "; the model's weights need ", bytes, " bytes");
  }
  // From the end, since files tend to arrive in the order of use.
  for (; !unwritten_.empty(); unwritten_.pop_back()) {
    if (!waits.is_written(*unwritten_.back())) return false;
  }
  return true;
}

bool WeightTaker::take_next(exec::Waits& waits) {
  const WeightRef& weight = weights_[taken_];
  exec::WeightStore& store = session_.workspace.weights;
  if (to_host_) {
    store.keep_on_host(weight, to_host_->take());
    to_host_.reset();
    return true;
  }
  if (!to_device_ && store.holds(*weight)) return true;
  if (belongs_on_host(session_, *weight)) {
    if (weight->is_at_hand() && !weight->host_copy()) return true;
    to_host_.emplace(weight, waits);
    return false;
  }
  if (!to_device_) to_device_.emplace(session_, weight);
  if (!to_device_->step(waits)) return false;
  store.keep_raw(weight, *context_of(*session_.device).buffers);
  unwritten_.insert(unwritten_.end(), to_device_->pages().begin(), to_device_->pages().end());
  to_device_.reset();
  return true;
}

void WeightFetcher::request(const WeightRef& weight) {
  wanted_ = {weight};
  const std::vector<WeightRef> weights = weights_of(session_.program());
  // The reference back end reads them all.
  const size_t most = session_.device ? spare_.size() + 1 : weights.size();
  const auto first = session_.device ? std::ranges::find(weights, weight) : weights.begin();
  for (auto next = first; next != weights.end() && wanted_.size() < most; ++next) {
    if (*next != weight && !(*next)->is_at_hand()) wanted_.push_front(*next);
  }
}

void WeightFetcher::step(exec::Waits& waits) {
  if (!fetching_) {
    fetching_.emplace(wanted_.front(), waits);
    return;
  }
  spare_.push_back(fetching_->take());
  if (wanted_.size() == 1 || !session_.device) session_.workspace.weights.keep_on_host(wanted_.front(), spare_.back());
  fetching_.reset();
  wanted_.pop_front();
}

}  // namespace kiln::runtime

void kiln::host::close_files(const Session& session) {
  const runtime::Lock lock;
  Session::State& state = runtime::Access::state(session);
  const std::vector<exec::WeightRef> weights = runtime::weights_of(state.program());
  for (const exec::WeightRef& weight : weights) {
    exec::Waits none;
    if (runtime::belongs_on_host(state, *weight))
      state.workspace.weights.keep_on_host(weight, runtime::HostRestoration(weight, none).take());
    weight->close_file();
  }
}
