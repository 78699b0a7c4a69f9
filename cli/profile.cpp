#include "files.h"
#include "json.h"
#include "setup.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

void print_totals(const std::string& heading, const std::vector<Profile::Total>& totals) {
  print("");
  print(" calls        ms  share  " + heading);
  for (const auto& [name, calls, ms, share] : totals)
    print(format("%6d %9.4f %5.1f%%  ", calls, ms, 100 * share) + name);
}

void print_kernels(const Profile& profile) {
  print("kernel        ms  share     GB/s  GFLOP/s  " + kKernelColumns);
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    const auto& [ms, gflop_per_s, gb_per_s] = profile.kernels[i];
    print(format("%6zu %9.4f %5.1f%% %8.1f %8.1f  ", i, ms, ms > 0 ? 100 * ms / profile.total_ms : 0, gb_per_s,
                 gflop_per_s) +
          kernel_columns(profile.report.kernels[i]));
  }
  print_totals("operators", profile.by_operators);
  print_totals("kind", profile.by_kind);
}

void print_profile(const Profile& profile) {
  print(backend_line(profile.report));
  if (profile.timestamps) print_kernels(profile);
  print("");
  print("pipeline  compile ms");
  for (size_t i = 0; i < profile.compile_ms.size(); ++i) print(format("%8zu %11.1f", i, profile.compile_ms[i]));
  print("");
  print("transfer          ms       size  tensor");
  for (const auto& [name, upload, bytes, ms] : profile.transfers) {
    print(format("%-10s %9.4f %10s  ", upload ? "upload" : "read-back", ms, size_text(bytes).c_str()) + name);
  }
  print("");
  print_notes("read back", profile.report.read_backs);
  print_notes("on the host", profile.report.host_nodes);
  if (profile.coarse) print("this device's timestamps are coarse, so the times are means over many runs");
  print(profile.timestamps ? format("kernels: %zu; GPU time: %.4f ms", profile.kernels.size(), profile.total_ms)
                           : "this device has no timestamp queries, so kernels cannot be timed");
}

}  // namespace

int profile(const Options& options) {
  const Session session = Session::from_file(options.model, session_options(options));
  const Profile measured = session.profile(trial_of(options, session));
  if (!options.trace.empty()) write_file(options.trace, to_trace(measured));
  if (options.json) {
    print_json(to_json(measured));
  } else {
    print_profile(measured);
  }
  return 0;
}

}  // namespace kiln::cli
