#include "runtime/session.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/signature.h"

namespace kiln {

Session::State::State(onnx::Program program, const SessionOptions& options)
    : device(options.backend == Backend::Gpu ? options.device : std::nullopt),
      allow_host(options.allow_host),
      inputs(runtime::declared("input", program.inputs)),
      outputs(runtime::declared("output", program.outputs)),
      tracer(std::move(program)) {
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
