#include "json.h"
#include "setup.h"
#include "text.h"

namespace kiln::cli {

int verify(const Options& options) {
  const Session session = load(options);
  const Verification result = session.verify(trial_of(options, session));
  if (options.json) {
    print_json(to_json(result));
  } else {
    print(backend_line(session.report()));
    print(lines_of(result));
  }
  return result.passed ? 0 : 1;
}

}  // namespace kiln::cli
