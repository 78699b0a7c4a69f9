// The parts of the API that block or need an operating system.
#include "gpu/native/open.h"
#include "kiln/host.h"
#include "runtime/loading.h"
#include "runtime/memory_source.h"
#include "runtime/native/files.h"
#include "runtime/running.h"

namespace kiln {
namespace {

using runtime::make_guarded;

/// Open for as long as any session uses it.
Device default_device() {
  static std::weak_ptr<Device::State> shared;
  const runtime::Lock lock;
  if (auto state = shared.lock()) return runtime::Access::handle<Device>(std::move(state));
  const Device device = Device::open();
  shared = runtime::Access::shared_state(device);
  return device;
}

Session load(std::shared_ptr<const Source> model, SessionOptions options) {
  if (options.backend == Backend::Gpu && !options.device) options.device = default_device();
  const auto loading = make_guarded<runtime::Loading>(std::move(model), std::move(options));
  loading->finish();
  return loading->take();
}

}  // namespace

Device Device::open(const DeviceOptions& options) {
  return host::adopt(gpu::native::open(options.default_limits), options);
}

Session::Session(std::shared_ptr<const Source> model, const SessionOptions& options)
    : Session(load(std::move(model), options)) {}

Session Session::from_file(const std::string& path, const SessionOptions& options) {
  SessionOptions with_files = options;
  if (!options.external_data) {
    with_files.external_data = [path](const std::string& location) { return runtime::open_beside(path, location); };
  }
  return Session(runtime::open_file(path), with_files);
}

Session Session::from_bytes(std::vector<std::byte> model, const SessionOptions& options) {
  return Session(std::make_shared<const runtime::MemorySource>(std::move(model)), options);
}

NamedTensors Session::run(const NamedTensors& inputs) const {
  const auto running = make_guarded<runtime::Running>(*this, host::order_inputs(*this, inputs));
  running->finish();
  const std::vector<Tensor> results = running->take_outputs();
  NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) named.emplace(outputs()[i].name, results[i]);
  return named;
}

std::vector<double> Session::profile(const NamedTensors& inputs) const {
  const auto running = make_guarded<runtime::Running>(*this, host::order_inputs(*this, inputs), /*timed=*/true);
  running->finish();
  return running->take_times();
}

}  // namespace kiln
