#include "checks/runs.h"

#include "device/profile.h"
#include "runtime/transfer.h"

namespace kiln::checks {

Session twin_of(const Session::State& session, const onnx::Program& program) {
  SessionOptions options{.backend = session.backend(), .device = session.device, .threads = session.cpu_threads};
  if (options.backend == Backend::Gpu) options.device_profile = session.target.profile->name;
  if (session.target.rounds_factors) options.precision = Precision::Float16;
  const Session twin = Access::make<Session>(program, options);
  Access::state(twin).target.winners = session.target.winners;
  return twin;
}

Task<Tensors> run(const Session& session, const Tensors& inputs, uint32_t seed, const runtime::OutputChoice& outputs) {
  co_return (co_await runtime::run(session, inputs, {.outputs = outputs, .draw = {seed, seed}})).outputs;
}

Task<Tensors> read(const Tensors& tensors) {
  Tensors copies;
  runtime::Status status;
  Waits waits;
  for (const Tensor& tensor : tensors) {
    status.inherit(runtime::status_of(tensor));
    onnx::LiveTensor copy = live_of(tensor);
    runtime::read_back(waits, copy);
    copy.storage.reset();
    copies.push_back(Access::make<Tensor>(std::move(copy)));
  }
  status.start_reading(waits);
  co_await waits;
  status.check();
  co_return copies;
}

Task<Tensors> run_and_read(const Session& session, const Tensors& inputs, uint32_t seed) {
  const Tensors outputs = co_await run(session, inputs, seed);
  co_return co_await read(outputs);
}

}  // namespace kiln::checks
