#pragma once

#include "base/task.h"
#include "kiln/host.h"

namespace kiln::checks {

/// Times a session's transfers, each on its own, and then its kernels.
Task<Profile> profile(Session session, Trial trial, host::Clock now);

}  // namespace kiln::checks
