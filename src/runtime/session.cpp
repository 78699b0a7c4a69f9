#include "runtime/session.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "device/winners.h"
#include "kiln/host.h"
#include "runtime/signature.h"

namespace kiln {
namespace {

constexpr int kMostThreads = 256;

std::optional<Device> device_for(const SessionOptions& options) {
  if (options.backend != Backend::Cpu) return options.backend == Backend::Gpu ? options.device : std::nullopt;
  require(options.threads >= 0 && options.threads <= kMostThreads, "threads: expected 1 to ", kMostThreads,
          ", or 0 for the default, got ", options.threads);
  return options.device && runtime::context_of(*options.device).device->info().is_cpu ? *options.device
                                                                                      : host::shared_cpu();
}

Target target_for(const std::optional<Device>& device, const SessionOptions& options) {
  Target target = device ? runtime::context_of(*device).target : Target();
  if (!options.tune) target.winners = std::make_shared<Winners>();
  target.rounds_factors = options.precision == Precision::Float16 && target.features.halves;
  if (options.device_profile.empty()) return target;
  const DeviceProfile& named = profile_named(options.device_profile);
  if (options.backend == Backend::Gpu) target.profile = &named;
  return target;
}

std::shared_ptr<runtime::PlanCache> plans_of(onnx::Program program, const Target& target) {
  return std::make_shared<runtime::PlanCache>(onnx::Tracer(std::move(program), *target.profile));
}

}  // namespace

std::string runtime::name_of(Backend backend) {
  return backend == Backend::Gpu ? "gpu" : backend == Backend::Cpu ? "cpu" : "reference";
}

Session::State::State(const onnx::Program& program, const SessionOptions& options)
    : device(device_for(options)),
      target(target_for(device, options)),
      cpu_threads(options.backend == Backend::Cpu ? runtime::context_of(*device).device->threads(options.threads) : 0),
      allow_host(options.allow_host),
      tunes(options.tune),
      inputs(runtime::declared(program.inputs)),
      outputs(runtime::declared(program.outputs)),
      draw{.seed = options.seed ? *options.seed : std::random_device()()},
      plans(plans_of(program, target)) {
  for (const ValueInfo& input : inputs) {
    require(input.dtype.has_value(), "input \"", input.name,
            "\" is a sequence or an optional; a model's inputs and outputs must be tensors");
  }
  for (const onnx::Overridable& weight : program.overridable) overridable.push_back(runtime::declared(weight.declared));
  require(device || options.backend != Backend::Gpu, "the GPU back end needs a device");
}

Session::State::~State() {
  background_thread.reset();
  background.clear();
  if (device) runtime::context_of(*device).buffers->trim();
}

std::shared_ptr<runtime::PlanCache> Session::State::plans_for(const runtime::OutputChoice& outputs,
                                                              const runtime::Overrides& overrides) {
  if (outputs.empty() && overrides.empty()) return plans;
  const std::pair choice(outputs, overrides);
  auto found = std::ranges::find(partial_plans, choice, [](const auto& entry) { return entry.first; });
  if (found == partial_plans.end()) {
    if (partial_plans.size() == kMaxOutputChoices) partial_plans.pop_back();
    onnx::Program chosen = overrides.empty() ? program() : onnx::with_overrides(program(), overrides);
    if (!outputs.empty()) chosen = onnx::with_outputs(chosen, outputs);
    found = partial_plans.emplace(partial_plans.end(), choice, plans_of(std::move(chosen), target));
  }
  std::rotate(partial_plans.begin(), found, found + 1);
  return partial_plans.front().second;
}

Task<> Session::State::next_in_background() {
  Task<> task = std::move(background.front());
  background.pop_front();
  return task;
}

void Session::State::forget_sizes() {
  const auto forget = [](const runtime::PlanCache& cache) {
    for (const auto& [position, segments] : cache.segments) {
      for (const runtime::SegmentRef& compiled : segments) {
        if (compiled->executable) compiled->executable->forget_symbols();
      }
    }
  };
  forget(*plans);
  for (const auto& [choice, cache] : partial_plans) forget(*cache);
}

const std::vector<ValueInfo>& Session::inputs() const { return state_->inputs; }
const std::vector<ValueInfo>& Session::overridable() const { return state_->overridable; }
const std::vector<ValueInfo>& Session::outputs() const { return state_->outputs; }

}  // namespace kiln
