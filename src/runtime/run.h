#pragma once

#include "base/task.h"
#include "runtime/session.h"

namespace kiln::runtime {

struct RunSettings {
  OutputChoice outputs;
  /// Their tensors follow the inputs.
  Overrides overrides;
  Draw draw;
  /// Whether each kernel is timed.
  bool is_timed = false;
};

struct RunResult {
  /// Submitted, and not waited for.
  std::vector<Tensor> outputs;
  /// Those that the run went through.
  std::vector<SegmentRef> segments;
  /// In a timed run, for each kernel of the report.
  std::vector<double> nanoseconds;
  /// Those that ran outside their size class, each with the first symbols that were.
  std::vector<std::pair<SegmentRef, onnx::Ints>> misfits;
};

/// No plan could be made for the session's back end, so that another is worth trying.
struct CompileError : Error {
  using Error::Error;
};

/// One run of a session that has no guard, segment after segment.
Task<RunResult> run(Session session, std::vector<Tensor> inputs, RunSettings settings);

}  // namespace kiln::runtime
