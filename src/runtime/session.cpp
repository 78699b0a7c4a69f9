#include "runtime/session.h"

#include <algorithm>

#include "base/error.h"
#include "kiln/host.h"
#include "runtime/signature.h"

namespace kiln {
namespace {

constexpr int kMostThreads = 256;

std::optional<Device> device_for(const SessionOptions& options) {
  if (options.backend != Backend::Cpu) return options.backend == Backend::Gpu ? options.device : std::nullopt;
  require(options.threads >= 0 && options.threads <= kMostThreads, "threads: expected 1 to ", kMostThreads,
          ", or 0 for the default, got ", options.threads);
  return options.device && runtime::context_of(*options.device).target.is_cpu ? *options.device : host::shared_cpu();
}

}  // namespace

std::string runtime::name_of(Backend backend) {
  return backend == Backend::Gpu ? "gpu" : backend == Backend::Cpu ? "cpu" : "reference";
}

Session::State::State(onnx::Program program, const SessionOptions& options)
    : device(device_for(options)),
      cpu_threads(options.backend == Backend::Cpu ? runtime::context_of(*device).device->threads(options.threads) : 0),
      allow_host(options.allow_host),
      inputs(runtime::declared("input", program.inputs)),
      outputs(runtime::declared("output", program.outputs)),
      tracer(std::move(program), options.backend == Backend::Cpu) {
  require(device || options.backend != Backend::Gpu, "the GPU back end needs a device");
}

Session::State::~State() {
  if (device) runtime::context_of(*device).buffers->trim();
}

runtime::StageRef Session::State::find_stage(const onnx::Frame& frame, onnx::Ints& symbols) {
  std::vector<runtime::StageRef>& candidates = stages[frame.position];
  for (auto stage = candidates.begin(); stage != candidates.end(); ++stage) {
    if (std::optional<onnx::Ints> bound = (*stage)->segment.bind(frame)) {
      symbols = std::move(*bound);
      std::rotate(candidates.begin(), stage, stage + 1);
      return candidates.front();
    }
  }
  return nullptr;
}

void Session::State::cache_stage(int position, runtime::StageRef stage) {
  std::vector<runtime::StageRef>& candidates = stages[position];
  if (candidates.size() == kMaxStages) candidates.pop_back();
  candidates.insert(candidates.begin(), std::move(stage));
}

const std::vector<ValueInfo>& Session::inputs() const { return state_->inputs; }
const std::vector<ValueInfo>& Session::outputs() const { return state_->outputs; }

}  // namespace kiln
