#include "files.h"
#include "json.h"
#include "setup.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

void print_report(const Report& report) {
  print(backend_line(report.adapter));
  for (const ValueInfo& input : report.inputs) print("input \"" + input.name + "\": " + to_string(input));
  for (const ValueInfo& output : report.outputs) print("output \"" + output.name + "\": " + to_string(output));
  if (!report.adapter) return;

  print("kernel  " + kKernelColumns);
  for (size_t i = 0; i < report.kernels.size(); ++i) print(format("%6zu  ", i) + kernel_columns(report.kernels[i]));
  print_notes("not fused", report.refusals);
  print_notes("read back", report.read_backs);
  print_notes("on the host", report.host_nodes);
  print(format("kernels: %zu; pipelines: %d; read-backs: %zu; nodes on the host: %zu", report.kernels.size(),
               report.pipelines, report.read_backs.size(), report.host_nodes.size()));
  print(memory_line(report.memory));
}

}  // namespace

int inspect(const Options& options) {
  const Session session = Session::from_file(options.model, session_options(options));
  // Only a run shows what dynamic sizes and data lead to.
  if (options.backend == Backend::Gpu) session.run(given_or_seeded_inputs(options, session));
  const Report report = session.report({.sources = options.plan || !options.wgsl_folder.empty()});

  if (!options.wgsl_folder.empty()) {
    make_folder(options.wgsl_folder);
    for (const Report::Kernel& kernel : report.kernels) {
      write_file(options.wgsl_folder + format("/%d-%s.wgsl", kernel.pipeline, kernel.kind.c_str()), kernel.wgsl);
    }
  }
  if (options.json) {
    print_lines(json_of(report));
  } else {
    print_report(report);
    if (options.plan) print_lines(report.plan);
  }
  return 0;
}

}  // namespace kiln::cli
