#include "api/load.h"

#include <algorithm>

#include "api/guard.h"
#include "base/error.h"
#include "checks/verify.h"
#include "runtime/load.h"
#include "runtime/signature.h"

namespace kiln::api {
namespace {

using runtime::Access;

constexpr int kOperatorOpset = 21;

/// Where the trial leaves sizes to be made up, the session's runs are verified instead.
bool verifies_at_load(const Session& session, const SessionOptions& options) {
  if (!options.verify || options.backend == Backend::Reference) return false;
  const std::vector<NamedTensors>& frames = options.verify->frames;
  return std::ranges::all_of(session.inputs(), [&](const ValueInfo& input) {
    return runtime::static_shape(input) || (!frames.empty() && frames[0].contains(input.name));
  });
}

Session finished(const Session& loaded, const SessionOptions& options, std::vector<Report::Fallback>& failures) {
  const Session session = guard(loaded, options);
  Access::state(session).recurrent = runtime::RecurrentState(session, options.state);
  if (!failures.empty() && options.on_warning) options.on_warning(fallback_warning(options.backend, failures));
  Access::state(loaded).fallbacks = std::move(failures);
  return session;
}

}  // namespace

ModelReader reader_of(std::shared_ptr<const Source> model, const SessionOptions& options) {
  return [model = std::move(model), external_data = options.external_data] {
    require(model != nullptr, "no model was given");
    return onnx::read_model(model, external_data);
  };
}

ModelReader reader_of(const host::Operator& model) {
  return [model] {
    onnx::ModelProto proto;
    proto.opsets[""] = kOperatorOpset;
    onnx::NodeProto& node = proto.graph.nodes.emplace_back();
    node.domain = model.domain;
    node.op_type = model.type;
    for (const auto& [name, value] : model.attributes)
      node.attributes.push_back({.name = name, .type = onnx::Attribute::Type::Int, .ints = {value}});
    for (const ValueInfo& input : model.inputs) {
      node.inputs.push_back(input.name);
      if (input.name.empty()) continue;
      proto.graph.inputs.push_back({.name = input.name, .kind = onnx::ValueKind::Tensor, .dtype = input.dtype});
    }
    for (const std::string& name : model.outputs) {
      node.outputs.push_back(name);
      if (!name.empty()) proto.graph.outputs.push_back({.name = name});
    }
    return proto;
  };
}

Task<Session> load(ModelReader read, SessionOptions options, host::OpenGpu open_gpu) {
  std::vector<Report::Fallback> failures;
  std::optional<Session> session;
  while (true) {
    // Where a catch leads back into its try without a co_await between them, LLVM's WebAssembly code skips that catch.
    co_await Yield();
    try {
      if (options.backend == Backend::Gpu && open_gpu) options.device = open_gpu();
      if (options.backend == Backend::Cpu) co_await cpu_ready(options.device, options.threads);
      session = co_await runtime::load(read(), options);
      if (!verifies_at_load(*session, options)) break;
      // The GPU is compared with the CPU back end.
      if (options.backend == Backend::Gpu) co_await cpu_ready(options.device, 0);
      const Verification verification = co_await checks::verify(*session, *options.verify);
      require(verification.passed, "the model failed verification: ", verification.summary);
      break;
    } catch (const Error& error) {
      if (options.fallbacks.empty()) throw;
      session.reset();
      failures.push_back({runtime::name_of(options.backend), error.what()});
      options.backend = options.fallbacks.front();
      options.fallbacks.erase(options.fallbacks.begin());
    }
  }
  co_return finished(*session, options, failures);
}

}  // namespace kiln::api
