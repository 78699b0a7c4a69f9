// The parts of the API that block or need an operating system.
#include <algorithm>
#include <cstdio>

#include "api/guard.h"
#include "api/load.h"
#include "api/native/background_thread.h"
#include "api/native/files.h"
#include "api/native/load_file.h"
#include "api/native/sweeper.h"
#include "api/native/winner_store.h"
#include "backend/webgpu/open.h"
#include "base/error.h"
#include "device/target.h"
#include "kiln/host.h"
#include "runtime/driver.h"
#include "runtime/memory_source.h"
#include "runtime/signature.h"
#include "tune/tune.h"

namespace kiln {
namespace {

void warn(std::string message) {
  // A reason may hold names from the model.
  std::replace_if(message.begin(), message.end(), [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  std::fprintf(stderr, "kiln: %s\n", message.c_str());
}

Session load_and_close(const api::ModelReader& read, SessionOptions options) {
  if (!options.on_warning) options.on_warning = warn;
  const host::OpenGpu open_gpu = options.device ? nullptr : host::shared_gpu;
  const Session session = runtime::finish(std::nullopt, api::load(read, options, open_gpu), options.is_aborted);
  host::close_files(session);
  return session;
}

/// Keeps a caller that reads no results from queueing work, and the memory for it, without bound.
Task<> catch_up(const Device& device) {
  constexpr size_t kMaxUnfinishedRuns = 4;
  Device::State& state = runtime::Access::state(device);
  std::unique_lock lock(state.backlog_mutex);
  state.backlog.push_back(work_done(state.context.device));
  if (state.backlog.size() <= kMaxUnfinishedRuns) co_return;
  Waits oldest = std::move(state.backlog.front());
  state.backlog.pop_front();
  lock.unlock();
  co_await oldest;
}

}  // namespace

Device Device::open(const DeviceOptions& options) {
  const Device device = host::adopt(webgpu::open(has_default_limits(options)), options);
  api::open_winner_store(device, options);
  api::keep_swept(device);
  return device;
}

Device host::shared_gpu() {
  static std::weak_ptr<kiln::Device::State> shared;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (auto state = shared.lock(); state && !webgpu::is_lost(*state->context.buffers->device()))
    return runtime::Access::handle<kiln::Device>(std::move(state));
  const kiln::Device device = kiln::Device::open();
  shared = runtime::Access::shared_state(device);
  return device;
}

Session::Session(std::shared_ptr<const Source> model, const SessionOptions& options)
    : Session(load_and_close(api::reader_of(std::move(model), options), options)) {}

Session api::load_file(const std::string& path, SessionOptions options, FunctionRef<ModelReader(ModelReader)> adapt) {
  if (!options.external_data)
    options.external_data = [path](const std::string& location) { return open_beside(path, location); };
  return load_and_close(adapt(reader_of(open_file(path), options)), options);
}

Session Session::from_file(const std::string& path, const SessionOptions& options) {
  return api::load_file(path, options, [](api::ModelReader read) { return read; });
}

Session Session::from_bytes(std::vector<std::byte> model, const SessionOptions& options) {
  return Session(std::make_shared<const runtime::MemorySource>(std::move(model)), options);
}

NamedTensors Session::run(const NamedTensors& inputs, const RunOptions& options) const {
  const runtime::RecurrentState& recurrent = state_->recurrent;
  std::unique_lock turn(state_->recurrent_turn, std::defer_lock);
  if (!recurrent.empty()) turn.lock();
  const runtime::OutputChoice choice = runtime::positions_of(outputs(), options.outputs);
  const std::vector<Tensor> results =
      runtime::finish(*this, api::run(*this, host::order_inputs(*this, inputs), choice), options.is_aborted);
  const Session used = api::active(*this);
  const State& state = runtime::Access::state(used);
  const auto settle = [&](bool is_sound) {
    if (!recurrent.empty()) host::settle_state(*this, host::latest_state(*this), is_sound);
  };
  try {
    if (state.backend() == Backend::Gpu) catch_up(*state.device).get();
  } catch (const Error&) {
    settle(false);
    throw;
  }
  // What may still come is a bad index, which the state's own status shows, or the loss of the device.
  settle(true);
  if (state.backend() == Backend::Cpu) api::keep_swept(*state.device);
  api::BackgroundThread::start(*this);
  NamedTensors named;
  auto result = results.begin();
  for (int i = 0; i < std::ssize(outputs()); ++i) {
    const bool is_chosen = choice.empty() || std::ranges::binary_search(choice, i);
    if (is_chosen && !recurrent.has_output(i)) named.emplace(outputs()[i].name, *result++);
  }
  return named;
}

void Session::wait_until_idle() const { api::BackgroundThread::finish(*this); }

Tuning Session::tune(const TuneOptions& options) const {
  return runtime::finish(*this, tune::tune(api::active(*this), options));
}

void Session::reset() const {
  const std::lock_guard turn(state_->recurrent_turn);
  host::reset_state(*this);
}

}  // namespace kiln
