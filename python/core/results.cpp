// The structs of kiln/report.h and kiln/checks.h, under the same names.
#include "../../cli/text.h"
#include "bindings.h"

namespace kiln::python {
namespace {

/// It prints as the command does.
template <class Result>
nb::class_<Result> bind_printable(nb::module_& module, const char* name, const char* help) {
  const auto text = [](const Result& result) {
    std::string all;
    for (const std::string& line : cli::lines_of(result)) all += (all.empty() ? "" : "\n") + cli::escaped(line);
    return all;
  };
  return nb::class_<Result>(module, name, help).def("__repr__", text).def("to_json", [](const Result& result) {
    return to_json(result);
  });
}

void bind_values(nb::module_& module) {
  nb::class_<AdapterInfo>(module, "AdapterInfo")
      .def_ro("name", &AdapterInfo::name)
      .def_ro("software", &AdapterInfo::software)
      .def_ro("max_binding_bytes", &AdapterInfo::max_binding_bytes)
      .def_ro("features", &AdapterInfo::features);
  nb::class_<Dimension>(module, "Dimension").def_ro("size", &Dimension::size).def_ro("name", &Dimension::name);
  nb::class_<ValueInfo>(module, "ValueInfo")
      .def_ro("name", &ValueInfo::name)
      .def_prop_ro("element_type",
                   [](const ValueInfo& value) { return static_cast<int>(value.dtype.value_or(DType{})); })
      .def_ro("shape", &ValueInfo::shape)
      .def_ro("keys", &ValueInfo::keys)
      .def("__repr__", [](const ValueInfo& value) { return cli::escaped(value.name + ": " + to_string(value)); });
}

void bind_report(nb::module_& module) {
  auto report = bind_printable<Report>(module, "Report", "What a session did, and on what.");
  nb::class_<Report::Note>(report, "Note").def_ro("node", &Report::Note::node).def_ro("reason", &Report::Note::reason);
  nb::class_<Report::Fallback>(report, "Fallback")
      .def_ro("backend", &Report::Fallback::backend)
      .def_ro("reason", &Report::Fallback::reason);
  nb::class_<Report::Tuned>(report, "Tuned")
      .def_ro("schedule", &Report::Tuned::schedule)
      .def_ro("speedup", &Report::Tuned::speedup);
  using Kernel = Report::Kernel;
  nb::class_<Kernel>(report, "Kernel")
      .def_ro("kind", &Kernel::kind)
      .def_ro("nodes", &Kernel::nodes)
      .def_ro("pipeline", &Kernel::pipeline)
      .def_ro("workgroups", &Kernel::workgroups)
      .def_ro("steps", &Kernel::steps)
      .def_ro("bytes", &Kernel::bytes)
      .def_ro("flops", &Kernel::flops)
      .def_ro("wgsl", &Kernel::wgsl)
      .def_ro("tuned", &Kernel::tuned)
      .def_ro("arithmetic", &Kernel::arithmetic);
  using Memory = Report::Memory;
  nb::class_<Memory>(report, "Memory")
      .def_ro("weights", &Memory::weights)
      .def_ro("activations", &Memory::activations)
      .def_ro("live", &Memory::live)
      .def_ro("spare_cache", &Memory::spare_cache)
      .def_ro("staging", &Memory::staging)
      .def_ro("held", &Memory::held)
      .def_ro("peak", &Memory::peak);
  report.def_ro("backend", &Report::backend)
      .def_ro("fallbacks", &Report::fallbacks)
      .def_ro("threads", &Report::threads)
      .def_ro("threads_reason", &Report::threads_reason)
      .def_ro("adapter", &Report::adapter)
      .def_ro("device_profile", &Report::device_profile)
      .def_ro("inputs", &Report::inputs)
      .def_ro("overridable", &Report::overridable)
      .def_ro("outputs", &Report::outputs)
      .def_ro("host_nodes", &Report::host_nodes)
      .def_ro("read_backs", &Report::read_backs)
      .def_ro("refusals", &Report::refusals)
      .def_ro("kernels", &Report::kernels)
      .def_ro("pipelines", &Report::pipelines)
      .def_ro("compilations", &Report::compilations)
      .def_ro("background_compilations", &Report::background_compilations)
      .def_ro("memory", &Report::memory)
      .def_ro("plan", &Report::plan);
}

void bind_verification(nb::module_& module) {
  auto verification = bind_printable<Verification>(module, "Verification", "Whether outputs are those of the CPU.");
  using Output = Verification::Output;
  nb::class_<Output>(verification, "Output")
      .def_ro("name", &Output::name)
      .def_ro("type", &Output::type)
      .def_ro("frame", &Output::frame)
      .def_ro("error", &Output::error)
      .def_ro("nans", &Output::nans)
      .def_ro("infinities", &Output::infinities)
      .def_ro("constant", &Output::constant);
  using Cause = Verification::Cause;
  nb::enum_<Cause>(verification, "Cause")
      .value("WRONG_KERNEL", Cause::WrongKernel)
      .value("FLOAT16_OVERFLOW", Cause::Float16Overflow)
      .value("NOT_REPRODUCED", Cause::NotReproduced);
  using Divergence = Verification::Divergence;
  nb::class_<Divergence>(verification, "Divergence")
      .def_ro("cause", &Divergence::cause)
      .def_ro("frame", &Divergence::frame)
      .def_ro("node", &Divergence::node)
      .def_ro("inputs", &Divergence::inputs)
      .def_ro("outputs", &Divergence::outputs);
  verification.def_ro("passed", &Verification::passed)
      .def_ro("frames", &Verification::frames)
      .def_ro("tolerance", &Verification::tolerance)
      .def_ro("outputs", &Verification::outputs)
      .def_ro("divergence", &Verification::divergence)
      .def_ro("summary", &Verification::summary)
      // So that `assert session.verify()` means what it says.
      .def("__bool__", [](const Verification& result) { return result.passed; });
}

void bind_profile(nb::module_& module) {
  auto profile = bind_printable<Profile>(module, "Profile", "Where the time of a run goes.");
  nb::class_<Profile::Kernel>(profile, "Kernel")
      .def_ro("ms", &Profile::Kernel::ms)
      .def_ro("gflop_per_s", &Profile::Kernel::gflop_per_s)
      .def_ro("gb_per_s", &Profile::Kernel::gb_per_s);
  nb::class_<Profile::Total>(profile, "Total")
      .def_ro("name", &Profile::Total::name)
      .def_ro("calls", &Profile::Total::calls)
      .def_ro("ms", &Profile::Total::ms)
      .def_ro("share", &Profile::Total::share);
  nb::class_<Profile::Transfer>(profile, "Transfer")
      .def_ro("name", &Profile::Transfer::name)
      .def_ro("upload", &Profile::Transfer::upload)
      .def_ro("bytes", &Profile::Transfer::bytes)
      .def_ro("ms", &Profile::Transfer::ms);
  const auto chart = [](nb::handle self) {
    return nb::str(nb::module_::import_("kiln_onnx._chart").attr("chart_of")(self));
  };
  profile.def_ro("report", &Profile::report)
      .def_ro("timestamps", &Profile::timestamps)
      .def_ro("coarse", &Profile::coarse)
      .def_ro("kernels", &Profile::kernels)
      .def_ro("total_ms", &Profile::total_ms)
      .def_ro("by_operators", &Profile::by_operators)
      .def_ro("by_kind", &Profile::by_kind)
      .def_ro("compile_ms", &Profile::compile_ms)
      .def_ro("transfers", &Profile::transfers)
      .def("to_trace", to_trace, "In Chrome's trace event format, which Perfetto opens.")
      .def("_repr_html_", chart);
}

}  // namespace

void bind_results(nb::module_& module) {
  bind_values(module);
  bind_report(module);
  bind_verification(module);
  bind_profile(module);
}

}  // namespace kiln::python
