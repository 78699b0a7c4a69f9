#pragma once

#include "base/task.h"
#include "exec/loader.h"
#include "runtime/session.h"

namespace kiln::runtime {

/// A segment that has its plan, and whose pipelines are compiling.
struct Compiling {
  SegmentRef compiled;
  exec::CompiledPlan code;
};

/// Compiles a traced segment for the session's device.
Task<Compiling> start_compiling(Session::State& session, onnx::Segment segment);
/// Loads its weights, and adds it to `plans` at `position`.
Task<SegmentRef> finish_compiling(Session::State& session, PlanCache& plans, int position, Compiling compiling);

/// The part of those which gives `compiled` its executable and its size class. It counts among the session's
/// compilations unless it leaves the store alone, as work in the background does.
Task<> make_executable(Session::State& session, CompiledSegment& compiled, exec::KeptForm kept_form);

/// As "Conv stem/conv1".
std::string name_of(const graph::Origin& origin);

}  // namespace kiln::runtime
