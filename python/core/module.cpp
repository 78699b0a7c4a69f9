#include <chrono>

#include "../../cli/commands.h"
#include "../../cli/terminal.h"
#include "bindings.h"

namespace kiln::python {
namespace {

/// Taking the GIL from a busy thread costs 5 ms.
constexpr std::chrono::milliseconds kSignalInterval{50};

/// A message may hold any bytes from a model.
void translate(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(static_cast<PyObject*>(type), cli::escaped(error.what()).c_str());
  }
}

/// As the command expects it: with its exceptions as Errors.
cli::OnnxRuntime reporting_errors(cli::OnnxRuntime run) {
  return [run = std::move(run)](const auto&... arguments) {
    try {
      return run(arguments...);
    } catch (const nb::python_error& error) {
      throw Error(std::string("onnxruntime cannot run it: ") + nb::str(error.value()).c_str());
    }
  };
}

int run_command(const std::vector<nb::bytes>& arguments, const std::optional<cli::OnnxRuntime>& onnxruntime) {
  std::vector<std::string> words;
  words.reserve(arguments.size());
  for (const nb::bytes& argument : arguments) words.emplace_back(argument.c_str(), argument.size());
  return cli::run_command(words, onnxruntime ? reporting_errors(*onnxruntime) : nullptr);
}

}  // namespace

std::function<bool()> hearing_signals(std::function<bool()> is_aborted) {
  using Clock = std::chrono::steady_clock;
  return [is_aborted = std::move(is_aborted), next = Clock::now() + kSignalInterval]() mutable {
    if (Clock::now() < next) return false;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    next = Clock::now() + kSignalInterval;
    return is_aborted && is_aborted();
  };
}

}  // namespace kiln::python

NB_MODULE(_core, module) {
  using namespace kiln::python;
  // Sessions in a program's globals are alive when it ends.
  nb::set_leak_warnings(false);
  nb::handle error = PyErr_NewExceptionWithDoc("kiln_onnx._core.Error", "Every failure that Kiln reports.",
                                               PyExc_RuntimeError, nullptr);
  module.attr("Error") = error;
  nb::register_exception_translator(translate, error.ptr());
  bind_results(module);
  bind_session(module);
  bind_generation(module);
  module.def("run_command", run_command, nb::arg("arguments"), nb::arg("onnxruntime").none());
}
