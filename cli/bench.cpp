#include <algorithm>

#include "files.h"
#include "json.h"
#include "setup.h"
#include "text.h"

namespace kiln::cli {
namespace {

/// Where sizes are open, a session on the CPU finds some, so that the one which is timed starts cold.
NamedTensors made_up_inputs(Options options, const Session& session, const NamedTensors& given) {
  check_dimensions(options, session.inputs());
  const auto is_open = [&](const ValueInfo& input) {
    return !given.contains(input.name) && input.shape &&
           !std::ranges::all_of(*input.shape, [](const Dimension& dimension) { return dimension.size.has_value(); });
  };
  if (std::ranges::none_of(session.inputs(), is_open)) return {};
  options.backend = Backend::Cpu;
  return trial_of(options, load(options)).frames.front();
}

Benchmark measure(const Options& options) {
  const std::string cache = cache_folder();
  BenchmarkOptions settings{.session = settings_without_device(options),
                            .device = options.device,
                            .trial = trial_without_inputs(options),
                            .check = !options.no_check,
                            .tuned = options.tuned,
                            .history = cache.empty() ? "" : cache + "/benchmarked"};
  std::vector<ValueInfo> outputs;
  std::optional<NamedTensors> made_up;
  settings.preprocess = [&](const Session& session) {
    outputs = session.outputs();
    NamedTensors inputs = given_inputs(options, session);
    if (!made_up) made_up = made_up_inputs(options, session, inputs);
    inputs.insert(made_up->begin(), made_up->end());
    return inputs;
  };
  if (!options.outputs.empty()) {
    settings.postprocess = [&](const NamedTensors& results) {
      for (const auto& [name, path] : named_outputs(options, outputs)) write_tensor(path, results.at(name));
    };
  }
  Benchmark result = benchmark(options.model, settings);
  if (result.times && options.inputs.empty()) result.times->preprocess_ms.reset();
  return result;
}

void print_benchmark(const Benchmark& result) {
  print(backend_line(result.report));
  print(note_lines("on the host", result.report.host_nodes));
  print("outputs: " + (result.check ? result.check->summary : "not checked"));
  if (result.check) print(oddity_lines(result.check->outputs));
  if (!result.times) {
    print("no times are given for wrong outputs; `kiln verify` looks for the cause");
    return;
  }
  const Benchmark::Times& times = *result.times;
  const auto print_time = [](const char* label, double ms) { print(format("%-24s %10.3f ms", label, ms)); };
  print_time("open the device", times.device_ms);
  print_time("create the session", times.create_ms);
  print_time("first run", times.first_run_ms);
  print_time("cold start", times.cold_start_ms);
  if (result.first_ever) {
    print(*result.first_ever
              ? "  first ever benchmark of these shaders on this adapter: the driver's cache was likely cold"
              : "  these shaders were benchmarked here before: the driver may have cached them");
  }
  print_time("steady median", times.median_ms);
  print_time("  upload and submit", times.submit_ms);
  print_time("steady 95th percentile", times.p95_ms);
  if (times.preprocess_ms) print_time("apart: read input files", *times.preprocess_ms);
  if (times.postprocess_ms) print_time("apart: write outputs", *times.postprocess_ms);
  if (result.report.backend != "reference") print(memory_line(result.report.memory));
}

}  // namespace

int bench(const Options& options) {
  if (options.backend == Backend::Cpu && !options.no_check)
    print_error(
        "outputs are compared with the reference back end's, which takes minutes for a large model; see --no-check");
  const Benchmark result = measure(options);
  if (options.json) {
    print_json(to_json(result));
  } else {
    print_benchmark(result);
  }
  return result.times ? 0 : 1;
}

}  // namespace kiln::cli
