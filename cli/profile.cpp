#include <algorithm>

#include "files.h"
#include "json.h"
#include "setup.h"
#include "terminal.h"
#include "timing.h"

namespace kiln::cli {
namespace {

std::string operators_of(const Report::Kernel& kernel) {
  constexpr size_t kNamed = 4;
  std::vector<std::string> types;
  for (const std::string& node : kernel.nodes) {
    const std::string type = node.substr(0, node.find(' '));
    if (std::find(types.begin(), types.end(), type) == types.end()) types.push_back(type);
  }
  std::string text;
  for (size_t i = 0; i < std::min(types.size(), kNamed); ++i) text += (i == 0 ? "" : "+") + types[i];
  return types.size() > kNamed ? text + "+..." : text;
}

std::vector<Profile::Total> totals_by(const Profile& profile, std::string (*name_of)(const Report::Kernel&)) {
  std::vector<Profile::Total> totals;
  for (size_t i = 0; i < profile.kernel_ms.size(); ++i) {
    const std::string name = name_of(profile.report.kernels[i]);
    auto total =
        std::find_if(totals.begin(), totals.end(), [&](const Profile::Total& entry) { return entry.name == name; });
    if (total == totals.end()) total = totals.insert(total, {name});
    ++total->calls;
    total->ms += profile.kernel_ms[i];
  }
  std::sort(totals.begin(), totals.end(), [](const Profile::Total& a, const Profile::Total& b) { return a.ms > b.ms; });
  return totals;
}

Profile measure(const Session& session, const NamedTensors& inputs, int runs) {
  run_and_read(session, inputs);
  std::vector<std::vector<double>> samples;
  for (int run = 0; run < runs; ++run) {
    const std::vector<double> nanoseconds = session.profile(inputs);
    // A model with random branches may run other kernels each time, and the report describes the last.
    if (nanoseconds.size() != samples.size()) samples.assign(nanoseconds.size(), {});
    for (size_t i = 0; i < nanoseconds.size(); ++i) samples[i].push_back(nanoseconds[i] / 1e6);
  }
  Profile profile{.report = session.report()};
  for (const std::vector<double>& times : samples)
    profile.total_ms += profile.kernel_ms.emplace_back(percentile(times, 0.5));
  profile.by_kind = totals_by(profile, [](const Report::Kernel& kernel) { return kernel.kind; });
  profile.by_operators = totals_by(profile, operators_of);
  return profile;
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

void print_totals(const std::string& heading, const std::vector<Profile::Total>& totals, double total_ms) {
  print("");
  print(" calls        ms  share  " + heading);
  for (const auto& [name, calls, ms] : totals)
    print(format("%6d %9.4f %5.1f%%  ", calls, ms, 100 * ratio(ms, total_ms)) + name);
}

void print_profile(const Profile& profile) {
  print(backend_line(profile.report.adapter));
  print("kernel        ms  share     GB/s  GFLOP/s  " + kKernelColumns);
  for (size_t i = 0; i < profile.kernel_ms.size(); ++i) {
    const Report::Kernel& kernel = profile.report.kernels[i];
    const double ms = profile.kernel_ms[i];
    print(format("%6zu %9.4f %5.1f%% %8.1f %8.1f  ", i, ms, 100 * ratio(ms, profile.total_ms),
                 ratio(static_cast<double>(kernel.bytes) / 1e6, ms),
                 ratio(static_cast<double>(kernel.flops) / 1e6, ms)) +
          kernel_columns(kernel));
  }
  print_totals("operators", profile.by_operators, profile.total_ms);
  print_totals("kind", profile.by_kind, profile.total_ms);
  print("");
  print_notes("on the host", profile.report.host_nodes);
  print(format("kernels: %zu; GPU time: %.4f ms", profile.kernel_ms.size(), profile.total_ms));
}

}  // namespace

int profile(const Options& options) {
  const Session session = Session::from_file(options.model, session_options(options));
  const Profile measured = measure(session, given_or_seeded_inputs(options, session), options.runs);
  if (!options.trace.empty()) write_file(options.trace, trace_of(measured));
  if (options.json) {
    print_lines(json_of(measured));
  } else {
    print_profile(measured);
  }
  return 0;
}

}  // namespace kiln::cli
