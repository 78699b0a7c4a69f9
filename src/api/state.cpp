// A session's recurrent state, behind the interface of kiln/host.h.
#include "kiln/host.h"
#include "runtime/session.h"

namespace kiln::host {

using runtime::Access;

std::unique_ptr<Driver> start_state_status(const Session& session) {
  const auto lock = runtime::lock(session);
  const runtime::RecurrentState& state = Access::state(session).recurrent;
  return state.latest() == 0 ? nullptr : start_status(state.latest_tensor());
}

uint32_t latest_state(const Session& session) {
  const auto lock = runtime::lock(session);
  return Access::state(session).recurrent.latest();
}

void settle_state(const Session& session, uint32_t state, bool is_sound) {
  const auto lock = runtime::lock(session);
  Access::state(session).recurrent.settle(state, is_sound);
}

void reset_state(const Session& session) {
  const auto lock = runtime::lock(session);
  Access::state(session).recurrent.reset();
}

}  // namespace kiln::host
