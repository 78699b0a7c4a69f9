// What the TypeScript host calls; web/src/bridge/core.ts declares the same. Sessions, tensors and jobs cross as
// pointers that the host owns. Arrays and text, in either direction, lie at the start of the scratch area.

#include "exports.h"

#include <utility>

#include "browser_device.h"

namespace kiln::web {
namespace {

std::optional<Device> device;
std::vector<double> scratch;
/// For openDevice.
std::vector<std::string> features;

template <class T>
T* scratch_for(std::size_t count) {
  const std::size_t size = (count * sizeof(T) / sizeof(double)) + 1;
  if (scratch.size() < size) scratch = std::vector<double>(size);
  return reinterpret_cast<T*>(scratch.data());
}

Job* status_job(std::unique_ptr<host::Driver> status) {
  return status ? new Job{.driver = std::move(status)} : nullptr;
}

std::vector<std::int64_t> scratch_shape(std::size_t rank) { return {scratch.data(), scratch.data() + rank}; }

}  // namespace

const Device& gpu_device() { return *device; }

const Device& cpu_device() {
  static const Device cpu = host::shared_cpu();
  return cpu;
}

const double* scratch_start() { return scratch.data(); }

double* scratch_numbers(std::size_t count) { return scratch_for<double>(count); }

std::string scratch_text(std::size_t size) { return {scratch_for<char>(size), size}; }

void add_scratch_pair(std::map<std::string, std::string>& pairs, std::size_t size) {
  const std::string names = scratch_text(size);
  const std::size_t zero = names.find('\0');
  pairs.emplace(names.substr(0, zero), names.substr(zero + 1));
}

Job* started(std::function<void(Job&)> start) {
  auto job = std::make_unique<Job>();
  job->start = std::move(start);
  job->start(*job);
  return job.release();
}

KILN_EXPORT(scratch) std::byte* kiln_scratch(std::size_t size) {
  return guarded([&] { return scratch_for<std::byte>(size); });
}

/// An import that fails calls this, so that the core unwinds as it does for any error.
KILN_EXPORT(raise) void kiln_raise(std::size_t message_size) { throw Error(scratch_text(message_size)); }

/// Takes a step, and says whether there are no more.
KILN_EXPORT(warmUp) bool kiln_warm_up() { return guarded(host::warm_up); }

KILN_EXPORT(addFeature) void kiln_add_feature(std::size_t name_size) {
  guarded([&] { features.push_back(scratch_text(name_size)); });
}

KILN_EXPORT(openDevice)
void kiln_open_device(std::size_t name_size, bool software, double max_binding_bytes, double max_buffer_bytes,
                      int max_bindings, int max_workgroup_bytes, int max_threads, int matrix_side, int subgroup_size) {
  guarded([&] {
    device = host::adopt(browser_device({.adapter = scratch_text(name_size),
                                         .software = software,
                                         .max_binding_bytes = static_cast<std::int64_t>(max_binding_bytes),
                                         .max_buffer_bytes = static_cast<std::int64_t>(max_buffer_bytes),
                                         .max_bindings = max_bindings,
                                         .max_workgroup_bytes = max_workgroup_bytes,
                                         .max_threads = max_threads,
                                         .features = features,
                                         .matrix_side = matrix_side,
                                         .subgroup_size = subgroup_size}));
    host::on_new_winner(*device, [] { js::save_winners(); });
  });
}

/// The scratch area holds the input tensors, as host::Inputs with null for a gap, and after them the positions of the
/// outputs, unless all are wanted.
KILN_EXPORT(startRun) Job* kiln_start_run(const Session* session, std::size_t count, std::size_t wanted) {
  return guarded([&] {
    const auto* words = scratch_for<std::uintptr_t>(count + wanted);
    host::Inputs inputs(count);
    for (std::size_t i = 0; i < count; ++i) {
      if (const Tensor* input = scratch_for<const Tensor*>(count)[i]) inputs[i] = *input;
    }
    const std::vector<int> outputs(words + count, words + count + wanted);
    return started([session = *session, inputs = std::move(inputs), outputs](Job& job) {
      job.session = session;
      job.compilations = host::compilations_of(session);
      job.driver = host::start_run(session, inputs, outputs);
    });
  });
}

KILN_EXPORT(hasBackgroundWork) bool kiln_has_background_work(const Session* session) {
  return host::has_background_work(*session);
}
KILN_EXPORT(startBackgroundWork) Job* kiln_start_background_work(const Session* session) {
  return guarded([&] { return new Job{.driver = host::start_background_work(*session)}; });
}

/// The ticket to wait for, or 0, which the host never issues, when the job is finished.
KILN_EXPORT(advance) host::Ticket kiln_advance(Job* job) {
  return guarded([&] { return job->driver->advance().value_or(host::Ticket{}); });
}

KILN_EXPORT(restart) void kiln_restart(Job* job) {
  guarded([&] { job->start(*job); });
}

KILN_EXPORT(backendOf) Backend kiln_backend_of(const Job* run) { return host::backend_of(*run->session); }
KILN_EXPORT(hasCompiled) bool kiln_has_compiled(const Job* run) {
  return host::compilations_of(*run->session) != run->compilations;
}
KILN_EXPORT(forgetSizes) void kiln_forget_sizes(const Session* session) { host::forget_sizes(*session); }

/// Whether idle buffers are left.
KILN_EXPORT(sweep) bool kiln_sweep() {
  return guarded([] {
    const bool has_cpu_buffers = host::sweep(cpu_device());
    return host::sweep(*device) || has_cpu_buffers;
  });
}

/// These two give null where there is no status to read.
KILN_EXPORT(startStatus) Job* kiln_start_status(const Tensor* tensor) {
  return guarded([&] { return status_job(host::start_status(*tensor)); });
}
KILN_EXPORT(startStateStatus) Job* kiln_start_state_status(const Job* run) {
  return guarded([&] { return status_job(host::start_state_status(*run->session)); });
}

KILN_EXPORT(stateOf) std::uint32_t kiln_state_of(const Job* run) { return host::latest_state(*run->session); }
KILN_EXPORT(settleState) void kiln_settle_state(const Session* session, std::uint32_t state, bool is_sound) {
  guarded([&] { host::settle_state(*session, state, is_sound); });
}
KILN_EXPORT(resetState) void kiln_reset_state(const Session* session) { host::reset_state(*session); }

/// For each output: its pointer, type, whether it is on the GPU, rank and sizes.
KILN_EXPORT(takeOutputs) const double* kiln_take_outputs(Job* job) {
  return guarded([&] {
    std::vector<Tensor> outputs = job->take<std::vector<Tensor>>();
    std::size_t count = 0;
    for (const Tensor& output : outputs) count += 4 + output.shape().size();
    double* next = scratch_for<double>(count);
    for (Tensor& output : outputs) {
      const auto* tensor = new Tensor(std::move(output));
      *next++ = reinterpret_cast<std::uintptr_t>(tensor);
      *next++ = static_cast<int>(tensor->dtype());
      *next++ = tensor->on_gpu();
      *next++ = tensor->shape().size();
      for (const std::int64_t size : tensor->shape()) *next++ = static_cast<double>(size);
    }
    return scratch.data();
  });
}

KILN_EXPORT(report) void kiln_report(const Session* session, bool sources) {
  guarded([&] {
    const std::string json = to_json(session->report({.sources = sources}));
    js::reply(json.data(), json.size());
  });
}

/// Replies with a report that has only the outputs.
KILN_EXPORT(inferOutputs) void kiln_infer_outputs(const Session* session) {
  guarded([&] {
    const std::string json = to_json(Report{.outputs = host::infer_outputs(*session)});
    js::reply(json.data(), json.size());
  });
}

/// The scratch area holds the shape, and after it the data.
KILN_EXPORT(hostTensor) Tensor* kiln_host_tensor(DType dtype, std::size_t rank, std::size_t size) {
  return guarded([&] {
    const std::span data(reinterpret_cast<const std::byte*>(scratch.data() + rank), size);
    return new Tensor(dtype, scratch_shape(rank), data);
  });
}

/// The scratch area holds the shape, then the size of each string, and after them their UTF-8.
KILN_EXPORT(stringTensor) Tensor* kiln_string_tensor(std::size_t rank, std::size_t count) {
  return guarded([&] {
    const auto* text = reinterpret_cast<const char*>(scratch.data() + rank + count);
    std::vector<std::string> strings(count);
    for (std::size_t i = 0; i < count; ++i)
      text += strings[i].assign(text, static_cast<std::size_t>(scratch[rank + i])).size();
    return new Tensor(Tensor::from_strings(scratch_shape(rank), std::move(strings)));
  });
}

KILN_EXPORT(stringsOf) void kiln_strings_of(const Tensor* tensor) {
  guarded([&] {
    const std::string json = host::strings_as_json(*tensor);
    js::reply(json.data(), json.size());
  });
}

KILN_EXPORT(allocateTensor) Tensor* kiln_allocate_tensor(DType dtype, std::size_t rank, bool on_cpu) {
  return guarded(
      [&] { return new Tensor(host::allocate(on_cpu ? cpu_device() : *device, dtype, scratch_shape(rank))); });
}

KILN_EXPORT(wrapBuffer) Tensor* kiln_wrap_buffer(DType dtype, std::size_t rank, host::BufferId buffer, double size) {
  return guarded([&] {
    return new Tensor(host::wrap(*device, buffer, static_cast<std::int64_t>(size), dtype, scratch_shape(rank)));
  });
}

KILN_EXPORT(bufferOf) host::BufferId kiln_buffer_of(const Tensor* tensor, int piece) {
  return guarded([&] { return host::buffer_of(*device, *tensor, piece); });
}

KILN_EXPORT(cpuBufferOf) host::BufferId kiln_cpu_buffer_of(const Tensor* tensor) {
  return guarded([&] { return host::buffer_of(cpu_device(), *tensor); });
}

KILN_EXPORT(dataOf) const std::byte* kiln_data_of(const Tensor* tensor) { return host::data_of(*tensor); }

KILN_EXPORT(dropJob) void kiln_drop_job(Job* job) { delete job; }
KILN_EXPORT(dropSession) void kiln_drop_session(Session* session) { delete session; }
KILN_EXPORT(dropTensor) void kiln_drop_tensor(Tensor* tensor) { delete tensor; }

}  // namespace kiln::web
