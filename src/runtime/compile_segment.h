#pragma once

#include "base/task.h"
#include "runtime/session.h"

namespace kiln::runtime {

/// Compiles a traced segment for the session's device, loads its weights, and adds it to `plans` at `position`.
Task<SegmentRef> compile_segment(Session::State& session, PlanCache& plans, int position, onnx::Segment segment);

/// As "Conv stem/conv1".
std::string name_of(const graph::Origin& origin);

}  // namespace kiln::runtime
