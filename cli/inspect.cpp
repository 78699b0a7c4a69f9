#include "files.h"
#include "json.h"
#include "setup.h"
#include "text.h"

namespace kiln::cli {

int inspect(const Options& given) {
  const bool dumps = !given.device.dump_after.empty();
  if (dumps && given.backend == Backend::Reference) throw Error("--after: the reference back end runs no passes");
  Options options = given;
  if (dumps) options.device.on_dump = print_lines;
  const Session session = load(options);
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
    print(lines_of(report));
    if (options.plan) print_lines(report.plan);
  }
  return 0;
}

}  // namespace kiln::cli
