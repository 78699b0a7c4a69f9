#pragma once

#include "base/task.h"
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

/// The session that does the work of this one.
Session active(const Session& session);

/// What SessionOptions::on_warning is told.
std::string fallback_warning(Backend backend, const std::vector<Report::Fallback>& failures);

/// A run of any session. Where that has a guard, a back end takes over only once it has given this run's result.
Task<std::vector<Tensor>> run(Session session, std::vector<Tensor> inputs, runtime::OutputChoice outputs);

}  // namespace kiln::api
