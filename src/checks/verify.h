#pragma once

#include "checks/runs.h"

namespace kiln::checks {

/// Compares a session with the CPU frame by frame. The CPU gets the state that the session made, so that rounding does
/// not build up. After a mismatch, it bisects the model. A trial with state needs all outputs.
Task<Verification> verify(Session session, Trial trial, runtime::OutputChoice outputs = {});

}  // namespace kiln::checks
