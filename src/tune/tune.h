#pragma once

#include "base/task.h"
#include "runtime/session.h"

// Measuring on the device which schedules are fastest. See docs/internals/architecture.md.
namespace kiln::tune {

/// As Session::tune, for the session that does the work.
Task<Tuning> tune(Session session, TuneOptions options);

/// Notes a run through these plans. Once one has had enough of the GPU's time, it is tuned in the background.
void after_run(Session::State& session, const std::vector<runtime::SegmentRef>& segments);

}  // namespace kiln::tune
