#include "files.h"
#include "json.h"
#include "setup.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

void print_report(const Report& report) {
  print(backend_line(report));
  for (const auto& [backend, reason] : report.fallbacks) print("fell back from " + backend + ": " + reason);
  const bool has_features = report.adapter && !report.adapter->features.empty();
  print("features: " + (has_features ? joined(report.adapter->features) : "none") +
        format("; host threads: %d", report.threads));
  if (report.adapter) print("device profile: " + report.device_profile);
  for (const ValueInfo& input : report.inputs) print("input \"" + input.name + "\": " + to_string(input));
  for (const ValueInfo& output : report.outputs) print("output \"" + output.name + "\": " + to_string(output));
  if (report.backend == "reference") return;

  print("kernel  " + kKernelColumns);
  for (size_t i = 0; i < report.kernels.size(); ++i) print(format("%6zu  ", i) + kernel_columns(report.kernels[i]));
  for (size_t i = 0; i < report.kernels.size(); ++i) {
    if (const auto& tuned = report.kernels[i].tuned)
      print(format("tuned: kernel %zu: %s, %.2f times as fast", i, tuned->schedule.c_str(), tuned->speedup));
  }
  print_notes("not fused", report.refusals);
  print_notes("read back", report.read_backs);
  print_notes("on the host", report.host_nodes);
  print(format("kernels: %zu; pipelines: %d; read-backs: %zu; nodes on the host: %zu", report.kernels.size(),
               report.pipelines, report.read_backs.size(), report.host_nodes.size()));
  print(memory_line(report.memory));
}

}  // namespace

int inspect(const Options& given) {
  const bool dumps = !given.device.dump_after.empty();
  if (dumps && given.backend == Backend::Reference) throw Error("--after: the reference back end runs no passes");
  Options options = given;
  if (dumps) options.device.on_dump = print_lines;
  const Session session = Session::from_file(options.model, session_options(options));
  if (session.report().backend != "reference") run_once(options, session);
  const Report report = session.report({.sources = options.plan || !options.wgsl_folder.empty()});

  if (!options.wgsl_folder.empty()) {
    make_folder(options.wgsl_folder);
    for (const Report::Kernel& kernel : report.kernels) {
      write_file(options.wgsl_folder + format("/%d-%s.wgsl", kernel.pipeline, kernel.kind.c_str()), kernel.wgsl);
    }
  }
  if (options.json) {
    print_json(to_json(report));
  } else if (!dumps) {
    print_report(report);
    if (options.plan) print_lines(report.plan);
  }
  return 0;
}

}  // namespace kiln::cli
