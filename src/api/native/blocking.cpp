// The parts of the API that block or need an operating system.
#include <algorithm>
#include <cstdio>

#include "api/guard.h"
#include "api/native/files.h"
#include "api/native/sweeper.h"
#include "backend/webgpu/open.h"
#include "base/error.h"
#include "kiln/host.h"
#include "runtime/driver.h"
#include "runtime/load.h"
#include "runtime/memory_source.h"
#include "runtime/signature.h"

namespace kiln {
namespace {

using runtime::name_of;

/// Open for as long as any session uses it. Once it is lost, a new one takes its place.
Device default_device() {
  static std::weak_ptr<Device::State> shared;
  const runtime::Lock lock;
  if (auto state = shared.lock(); state && !webgpu::is_lost(*state->context.buffers->device()))
    return runtime::Access::handle<Device>(std::move(state));
  const Device device = Device::open();
  shared = runtime::Access::shared_state(device);
  return device;
}

Session load_on_backend(std::shared_ptr<const Source> model, SessionOptions options) {
  if (options.backend == Backend::Gpu && !options.device) options.device = default_device();
  return runtime::finish(runtime::load(std::move(model), std::move(options)));
}

Session load_verified(const std::shared_ptr<const Source>& model, const SessionOptions& options) {
  Session session = load_on_backend(model, options);
  if (options.verify && host::verifies_at_load(session, *options.verify)) {
    const Verification verification = session.verify(*options.verify);
    require(verification.passed, "the model failed verification: ", verification.summary);
  }
  host::close_files(session);
  return session;
}

void warn(std::string message) {
  // A reason may hold names from the model.
  std::replace_if(message.begin(), message.end(), [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  std::fprintf(stderr, "kiln: %s\n", message.c_str());
}

Session load(const std::shared_ptr<const Source>& model, SessionOptions options) {
  std::vector<Report::Fallback> failures;
  std::optional<Session> session;
  if (!options.on_warning) options.on_warning = warn;
  while (!session) {
    try {
      session = load_verified(model, options);
    } catch (const Error& error) {
      if (options.fallbacks.empty()) throw;
      failures.push_back({name_of(options.backend), error.what()});
      options.backend = options.fallbacks.front();
      options.fallbacks.erase(options.fallbacks.begin());
    }
  }
  if (!failures.empty()) options.on_warning(api::fallback_warning(options.backend, failures));
  runtime::Access::state(*session).fallbacks = std::move(failures);
  return host::guard(*session, options);
}

/// Keeps a caller that reads no results from queueing work, and the memory for it, without bound.
Task<> catch_up(const Device& device) {
  constexpr size_t kMaxUnfinishedRuns = 4;
  Device::State& state = runtime::Access::state(device);
  state.backlog.push_back(work_done(state.context.device));
  if (state.backlog.size() <= kMaxUnfinishedRuns) co_return;
  Waits oldest = std::move(state.backlog.front());
  state.backlog.pop_front();
  co_await oldest;
}

}  // namespace

Device Device::open(const DeviceOptions& options) {
  const Device device = host::adopt(webgpu::open(options.default_limits), options);
  api::keep_swept(device);
  return device;
}

Session::Session(std::shared_ptr<const Source> model, const SessionOptions& options) : Session(load(model, options)) {}

Session Session::from_file(const std::string& path, const SessionOptions& options) {
  SessionOptions with_files = options;
  if (!options.external_data) {
    with_files.external_data = [path](const std::string& location) { return api::open_beside(path, location); };
  }
  return Session(api::open_file(path), with_files);
}

Session Session::from_bytes(std::vector<std::byte> model, const SessionOptions& options) {
  return Session(std::make_shared<const runtime::MemorySource>(std::move(model)), options);
}

NamedTensors Session::run(const NamedTensors& inputs, const RunOptions& options) const {
  const runtime::OutputChoice choice = runtime::positions_of(outputs(), options.outputs);
  const std::vector<Tensor> results =
      runtime::finish(api::run(*this, host::order_inputs(*this, inputs), choice), options.is_aborted);
  const Session used = api::active(*this);
  const State& state = runtime::Access::state(used);
  if (state.backend() == Backend::Gpu) runtime::finish(catch_up(*state.device));
  if (state.backend() == Backend::Cpu) api::keep_swept(*state.device);
  NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) named.emplace(outputs()[choice.empty() ? i : choice[i]].name, results[i]);
  return named;
}

}  // namespace kiln
