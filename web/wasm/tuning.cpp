// The exports behind Session.tune and web/src/runtime/winner_store.ts.
#include "exports.h"

namespace kiln::web {

/// A negative budget asks for the default. takeCheck gives the result.
KILN_EXPORT(startTune) Job* kiln_start_tune(const Session* session, double budget_ms) {
  return guarded([&] {
    return started([session = *session, budget_ms](Job& job) {
      job.driver = host::start_tune(session, budget_ms < 0 ? TuneOptions() : TuneOptions{budget_ms});
      job.take_json = [](const Job& done) { return to_json(done.take<Tuning>()); };
    });
  });
}

KILN_EXPORT(recallWinners) void kiln_recall_winners(std::size_t store_size) {
  guarded([&] { host::recall_winners(gpu_device(), scratch_text(store_size)); });
}

KILN_EXPORT(addWinnersTo) void kiln_add_winners_to(std::size_t store_size) {
  guarded([&] {
    const std::string store = host::add_winners_to(gpu_device(), scratch_text(store_size));
    js::reply(store.data(), store.size());
  });
}

}  // namespace kiln::web
