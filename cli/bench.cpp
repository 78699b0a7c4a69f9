#include <algorithm>

#include "json.h"
#include "setup.h"
#include "terminal.h"
#include "timing.h"

namespace kiln::cli {
namespace {

constexpr int kWarmUpRuns = 3;
// Loose enough for a deep float16 network; a wrong kernel is off by far more.
constexpr double kLargestError = 0.02;

/// The largest error of any output. Throws where that is too large for a time to mean anything.
double checked_error(const NamedTensors& expected, const NamedTensors& outputs, const std::string& run) {
  double largest = 0;
  for (const auto& [name, output] : outputs) {
    const double error = relative_error(expected.at(name), output);
    if (error > kLargestError) {
      throw Error("output \"" + name + "\" of the " + run + format(" run is off by a relative error of %.2g", error) +
                  " from the reference back end, so no times are given; --no-check skips this check");
    }
    largest = std::max(largest, error);
  }
  return largest;
}

Benchmark measure(const Options& options) {
  Benchmark result{.runs = options.runs};
  Stopwatch stopwatch;
  const SessionOptions settings = session_options(options);
  result.device_ms = stopwatch.lap();
  const Session session = Session::from_file(options.model, settings);
  result.create_ms = stopwatch.lap();
  const NamedTensors inputs = given_or_seeded_inputs(options, session);
  stopwatch.lap();
  const NamedTensors first = run_and_read(session, inputs);
  result.first_run_ms = stopwatch.lap();

  std::vector<double> submits;
  std::vector<double> wholes;
  NamedTensors last;
  for (int run = -kWarmUpRuns; run < options.runs; ++run) {
    last.clear();
    stopwatch.lap();
    last = session.run(inputs);
    const double submit_ms = stopwatch.lap();
    for (const auto& [name, output] : last) output.data();
    if (run < 0) continue;
    wholes.push_back(submit_ms + stopwatch.lap());
    submits.push_back(submit_ms);
  }
  result.median_ms = percentile(wholes, 0.5);
  result.p95_ms = percentile(wholes, 0.95);
  result.submit_ms = percentile(submits, 0.5);
  result.report = session.report();

  if (!options.no_check && options.backend != Backend::Reference) {
    const NamedTensors expected =
        Session::from_file(options.model, {.backend = Backend::Reference, .dimensions = settings.dimensions})
            .run(inputs);
    result.error = checked_error(expected, first, "first");
    result.error = std::max(*result.error, checked_error(expected, last, "last"));
  }
  return result;
}

void print_benchmark(const Benchmark& result) {
  print(backend_line(result.report.adapter));
  print_notes("on the host", result.report.host_nodes);
  print(result.error ? format("outputs: within a relative error of %.2g of the reference back end", *result.error)
                     : "outputs: not checked");
  const auto print_time = [](const char* label, double ms) { print(format("%-24s %10.3f ms", label, ms)); };
  print_time("open the device", result.device_ms);
  print_time("create the session", result.create_ms);
  print_time("first run", result.first_run_ms);
  print_time("cold start", result.cold_start_ms());
  print_time("steady median", result.median_ms);
  print_time("  upload and submit", result.submit_ms);
  print_time("steady 95th percentile", result.p95_ms);
  if (result.report.adapter) print(memory_line(result.report.memory));
}

}  // namespace

int bench(const Options& options) {
  const Benchmark result = measure(options);
  if (options.json) {
    print_lines(json_of(result));
  } else {
    print_benchmark(result);
  }
  return 0;
}

}  // namespace kiln::cli
