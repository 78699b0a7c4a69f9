#include "text.h"

namespace kiln::cli {
namespace {

constexpr const char* kKernelColumns = "kind         pipeline workgroups  nodes";

std::string kernel_columns(const Report::Kernel& kernel) {
  return format("%-12s %8d %10s  ", kernel.kind.c_str(), kernel.pipeline, std::to_string(kernel.workgroups).c_str()) +
         joined(kernel.nodes);
}

Lines total_lines(const std::string& heading, const std::vector<Profile::Total>& totals) {
  Lines lines{"", " calls        ms  share  " + heading};
  for (const auto& [name, calls, ms, share] : totals)
    lines.push_back(format("%6d %9.4f %5.1f%%  ", calls, ms, 100 * share) + name);
  return lines;
}

Lines kernel_lines(const Profile& profile) {
  Lines lines{std::string("kernel        ms  share     GB/s  GFLOP/s  ") + kKernelColumns};
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    const auto& [ms, gflop_per_s, gb_per_s] = profile.kernels[i];
    lines.push_back(format("%6zu %9.4f %5.1f%% %8.1f %8.1f  ", i, ms, ms > 0 ? 100 * ms / profile.total_ms : 0,
                           gb_per_s, gflop_per_s) +
                    kernel_columns(profile.report.kernels[i]));
  }
  append(lines, total_lines("operators", profile.by_operators));
  append(lines, total_lines("kind", profile.by_kind));
  return lines;
}

}  // namespace

Lines lines_of(const Report& report) {
  Lines lines{backend_line(report)};
  for (const auto& [backend, reason] : report.fallbacks) lines.push_back("fell back from " + backend + ": " + reason);
  const bool has_features = report.adapter && !report.adapter->features.empty();
  lines.push_back("features: " + (has_features ? joined(report.adapter->features) : "none") +
                  format("; host threads: %d", report.threads));
  if (report.adapter) lines.push_back("device profile: " + report.device_profile);
  for (const ValueInfo& input : report.inputs) lines.push_back("input \"" + input.name + "\": " + to_string(input));
  for (const ValueInfo& output : report.outputs)
    lines.push_back("output \"" + output.name + "\": " + to_string(output));
  if (report.backend == "reference") return lines;

  lines.push_back(std::string("kernel  ") + kKernelColumns);
  for (size_t i = 0; i < report.kernels.size(); ++i)
    lines.push_back(format("%6zu  ", i) + kernel_columns(report.kernels[i]));
  for (size_t i = 0; i < report.kernels.size(); ++i) {
    if (const auto& tuned = report.kernels[i].tuned)
      lines.push_back(format("tuned: kernel %zu: %s, %.2f times as fast", i, tuned->schedule.c_str(), tuned->speedup));
  }
  append(lines, note_lines("not fused", report.refusals));
  append(lines, note_lines("read back", report.read_backs));
  append(lines, note_lines("on the host", report.host_nodes));
  lines.push_back(format("kernels: %zu; pipelines: %d; read-backs: %zu; nodes on the host: %zu", report.kernels.size(),
                         report.pipelines, report.read_backs.size(), report.host_nodes.size()));
  lines.push_back(memory_line(report.memory));
  return lines;
}

Lines lines_of(const Verification& verification) {
  Lines lines;
  for (const Verification::Output& output : verification.outputs) {
    lines.push_back("output \"" + output.name + "\": " + output.type +
                    format(": error %.2g in frame %d", output.error, output.frame));
  }
  append(lines, oddity_lines(verification.outputs));
  lines.push_back((verification.passed ? "passed: " : "FAILED: ") + verification.summary);
  return lines;
}

Lines lines_of(const Profile& profile) {
  Lines lines{backend_line(profile.report)};
  if (profile.timestamps) append(lines, kernel_lines(profile));
  append(lines, {"", "pipeline  compile ms"});
  for (size_t i = 0; i < profile.compile_ms.size(); ++i)
    lines.push_back(format("%8zu %11.1f", i, profile.compile_ms[i]));
  append(lines, {"", "transfer          ms       size  tensor"});
  for (const auto& [name, upload, bytes, ms] : profile.transfers)
    lines.push_back(format("%-10s %9.4f %10s  ", upload ? "upload" : "read-back", ms, size_text(bytes).c_str()) + name);
  lines.emplace_back();
  append(lines, note_lines("read back", profile.report.read_backs));
  append(lines, note_lines("on the host", profile.report.host_nodes));
  if (profile.coarse) lines.emplace_back("this device's timestamps are coarse, so the times are means over many runs");
  lines.push_back(profile.timestamps
                      ? format("kernels: %zu; GPU time: %.4f ms", profile.kernels.size(), profile.total_ms)
                      : "this device has no timestamp queries, so kernels cannot be timed");
  return lines;
}

Lines note_lines(const std::string& label, const std::vector<Report::Note>& notes) {
  Lines lines;
  for (const auto& [node, reason] : notes) lines.push_back(label + ": " + node + ": " + reason);
  return lines;
}

Lines oddity_lines(const std::vector<Verification::Output>& outputs) {
  Lines lines;
  for (const Verification::Output& output : outputs) {
    const std::string start = "warning: output \"" + output.name + "\" ";
    if (output.nans > 0) lines.push_back(start + "has NaN in " + std::to_string(output.nans) + " elements");
    if (output.infinities > 0)
      lines.push_back(start + "is infinite in " + std::to_string(output.infinities) + " elements");
    if (output.constant) lines.push_back(start + "is constant");
  }
  return lines;
}

}  // namespace kiln::cli
