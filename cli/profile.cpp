#include "files.h"
#include "json.h"
#include "setup.h"
#include "text.h"

namespace kiln::cli {

int profile(const Options& options) {
  const Session session = load(options);
  const Profile measured = session.profile(trial_of(options, session));
  if (!options.trace.empty()) write_file(options.trace, to_trace(measured));
  if (options.json) {
    print_json(to_json(measured));
  } else {
    print(lines_of(measured));
  }
  return 0;
}

}  // namespace kiln::cli
