#include "json.h"
#include "setup.h"
#include "terminal.h"

namespace kiln::cli {

int verify(const Options& options) {
  const Session session = Session::from_file(options.model, session_options(options));
  const Verification result = session.verify(trial_of(options, session));
  if (options.json) {
    print_json(to_json(result));
  } else {
    print(backend_line(session.report()));
    for (const Verification::Output& output : result.outputs) {
      print("output \"" + output.name + "\": " + output.type +
            format(": error %.2g in frame %d", output.error, output.frame));
    }
    print_oddities(result);
    print((result.passed ? "passed: " : "FAILED: ") + result.summary);
  }
  return result.passed ? 0 : 1;
}

}  // namespace kiln::cli
