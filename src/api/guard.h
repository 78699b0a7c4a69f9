#pragma once

#include "base/task.h"
#include "kiln/host.h"
#include "runtime/session.h"

// Verifying and falling back after the load: a model of dynamic sizes meets its shaders only when it runs.
namespace kiln::api {

/// A session on one back end, and what is known of it.
struct Candidate {
  Session session;
  /// Those that may take its place, in turn.
  std::vector<Backend> fallbacks;
  /// Set for good once it has failed a verification.
  std::string refusal;
  /// On the first of `fallbacks`, once a run has needed it.
  std::shared_ptr<Candidate> next;
};

struct Guard {
  std::shared_ptr<Candidate> active;
  bool verifies = false;
  std::optional<double> tolerance;
  int threads = 0;
  std::function<void(const std::string& message)> on_warning;
};

/// A host may have to fetch its CPU back end, which its GPU knows of, before a session can be made on that.
Waits cpu_ready(const std::optional<Device>& gpu, int threads);

/// The session to hand out for one that has loaded. Its runs heed the options' `verify`, and fall back on their
/// `fallbacks`, which are those not yet tried.
Session guard(const Session& session, const SessionOptions& options);

/// The session that does the work of this one.
Session active(const Session& session);

/// What SessionOptions::on_warning is told.
std::string fallback_warning(Backend backend, const std::vector<Report::Fallback>& failures);

/// A run of any session, as host::start_run. With a guard, a back end takes over only once it has given this result.
Task<std::vector<Tensor>> run(Session session, host::Inputs given, runtime::OutputChoice outputs);

}  // namespace kiln::api
