#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>

#include "bindings.h"
#include "kiln/exports.h"
#include "kiln/host.h"

namespace kiln::python {
namespace {

using namespace nb::literals;
using Shape = std::vector<int64_t>;
using ByteArray = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::span<const std::byte> span_of(const ByteArray& bytes) {
  return std::as_bytes(std::span(bytes.data(), bytes.size()));
}

void bind_tensor(nb::module_& module) {
  const auto from_bytes = [](int element_type, Shape shape, const ByteArray& data) {
    return Tensor(static_cast<DType>(element_type), std::move(shape), span_of(data));
  };
  const auto view = [](const Tensor& tensor) {
    const std::span<const std::byte> data = tensor.data();
    return nb::ndarray<nb::numpy, const uint8_t>(data.data(), {data.size()});
  };
  nb::class_<Tensor>(module, "Tensor")
      .def_static("from_bytes", from_bytes, "element_type"_a, "shape"_a, "data"_a, WithoutGil())
      .def_static("from_strings", &Tensor::from_strings, "shape"_a, "strings"_a)
      .def_prop_ro("element_type", [](const Tensor& tensor) { return static_cast<int>(tensor.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def("data", view, nb::rv_policy::reference_internal)
      .def("strings", &Tensor::strings);
}

void bind_options(nb::module_& module) {
  const auto construct = [](SessionOptions* self, bool on_gpu, bool falls_back, bool default_limits,
                            std::map<std::string, int64_t> dimensions, int threads, std::optional<uint32_t> seed,
                            std::string device_profile, bool tune, bool rounds_to_float16) {
    SessionOptions options{.backend = on_gpu ? Backend::Gpu : Backend::Cpu,
                           // Python warns of what it finds in the report.
                           .on_warning = [](const std::string&) {},
                           .dimensions = std::move(dimensions),
                           .threads = threads,
                           .seed = seed,
                           .device_profile = std::move(device_profile),
                           .tune = tune,
                           .precision = rounds_to_float16 ? Precision::Float16 : Precision::Model,
                           .is_aborted = hearing_signals()};
    if (on_gpu && falls_back) options.fallbacks = {Backend::Cpu};
    if (on_gpu && default_limits) options.device = Device::open({.default_limits = true});
    new (self) SessionOptions(std::move(options));
  };
  nb::class_<SessionOptions>(module, "Options")
      .def("__init__", construct, nb::kw_only(), "on_gpu"_a, "falls_back"_a, "default_limits"_a, "dimensions"_a,
           "threads"_a, "seed"_a.none(), "device_profile"_a, "tune"_a, "rounds_to_float16"_a);

  const auto construct_trial = [](Trial* self, std::vector<NamedTensors> frames,
                                  std::map<std::string, std::string> state, uint32_t seed, std::optional<int> runs,
                                  std::optional<double> tolerance) {
    new (self) Trial{std::move(frames), std::move(state), seed, runs, tolerance, hearing_signals()};
  };
  nb::class_<Trial>(module, "Trial")
      .def("__init__", construct_trial, "frames"_a, "state"_a, "seed"_a, "runs"_a.none(), "tolerance"_a.none());
}

/// The outputs are read back here, while the GIL is free.
NamedTensors run(const Session& session, const NamedTensors& inputs, std::vector<std::string> outputs,
                 const std::optional<std::function<bool()>>& is_aborted) {
  NamedTensors results = session.run(inputs, {hearing_signals(is_aborted.value_or(nullptr)), std::move(outputs)});
  for (const auto& [name, result] : results) result.data();
  return results;
}

std::optional<Device> open_gpu() {
  try {
    return host::shared_gpu();
  } catch (const NoGpuError&) {
    return std::nullopt;
  }
}

}  // namespace

void bind_session(nb::module_& module) {
  bind_tensor(module);
  bind_options(module);
  nb::class_<Device>(module, "Device").def_prop_ro("adapter", &Device::adapter);
  module.def("open_gpu", open_gpu, WithoutGil());

  const auto from_file = [](const std::filesystem::path& path, const SessionOptions& options) {
    return Session::from_file(path, options);
  };
  const auto from_bytes = [](const ByteArray& model, const SessionOptions& options) {
    const std::span<const std::byte> bytes = span_of(model);
    return Session::from_bytes({bytes.begin(), bytes.end()}, options);
  };
  const auto verify = [](const Session& session, const Trial& trial) {
    return session.verify(with_accepted_sizes(session, trial));
  };
  const auto profile = [](const Session& session, const Trial& trial) {
    return session.profile(with_accepted_sizes(session, trial));
  };
  const auto report = [](const Session& session, bool sources) { return session.report({sources}); };
  const auto is_on_gpu = [](const Session& session) { return host::backend_of(session) == Backend::Gpu; };
  nb::class_<Session>(module, "Session")
      .def_static("from_file", from_file, "path"_a, "options"_a, WithoutGil())
      .def_static("from_bytes", from_bytes, "model"_a, "options"_a, WithoutGil())
      .def_prop_ro("inputs", &Session::inputs)
      .def_prop_ro("overridable", &Session::overridable)
      .def("infer_outputs", host::infer_outputs, WithoutGil())
      .def_prop_ro("outputs", &Session::outputs)
      .def("is_on_gpu", is_on_gpu, WithoutGil())
      .def("run", run, "inputs"_a, "outputs"_a, "is_aborted"_a.none(), WithoutGil())
      .def("report", report, "sources"_a, WithoutGil())
      .def("verify", verify, "trial"_a, WithoutGil())
      .def("profile", profile, "trial"_a, WithoutGil());
}

}  // namespace kiln::python
