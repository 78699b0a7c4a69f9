#pragma once

#include "base/task.h"
#include "runtime/session.h"

// Further plans for a segment that runs on a GPU already. Each comes from the same graph, so it takes the same inputs,
// and grows the caches of the others in place.
namespace kiln::runtime {

/// After a run whose symbols are outside the size class of `used`. Queues the compiling of a plan for them once such
/// runs make that worthwhile, if `used` may have more variants.
void note_misfit(Session::State& session, const SegmentRef& used, const onnx::Ints& symbols);

/// For Session::State::background. Compiles `old` again, for the same sizes and the session's target as it is then, and
/// puts the result in its place.
Task<> replace_plan(Session::State& session, SegmentRef old);

/// For a run that waits: the plan for these symbols that needs the least memory. No cache has it yet.
Task<SegmentRef> compile_saving_memory(Session::State& session, SegmentRef known, onnx::Ints symbols);

}  // namespace kiln::runtime
