#include "tune/contest.h"

#include <algorithm>
#include <cmath>

namespace kiln::tune {
namespace {

using Outcome = Tuning::Outcome;

/// One that takes this many times as long as the best so far is timed no further.
constexpr double kHopeless = 2;
constexpr int kRounds = 5;
/// Where one side's times differ by that factor, luck wins a round half the time, so more are held.
constexpr int kNoisyRounds = 10;
constexpr double kNoisySpread = 1.3;
/// A challenger's time over the incumbent's: at most this in every round, and that between their best times. Other
/// work on the machine only ever adds time, so the best times are the truest.
constexpr double kMostOfRound = 0.98;
constexpr double kMostOfBest = 0.95;
constexpr int kMostDuels = 2;

struct Entrant {
  Program program;
  Tuning::Candidate& result;
};

/// Says whether the challenger has won. If so, both times are those of these rounds.
Task<bool> duel(Stopwatch& stopwatch, const Entrant& incumbent, const Entrant& challenger,
                FunctionRef<bool()> is_time_up) {
  const Entrant* const sides[] = {&incumbent, &challenger};
  double best[] = {HUGE_VAL, HUGE_VAL};
  double worst[] = {0, 0};
  const auto is_noisy = [&] { return std::max(worst[0] / best[0], worst[1] / best[1]) > kNoisySpread; };
  for (int round = 0; round < (is_noisy() ? kNoisyRounds : kRounds); ++round) {
    if (is_time_up()) co_return false;
    double ms[2];
    // They take turns to go first, since a GPU speeds up under load.
    for (const int side : {round % 2, 1 - round % 2}) {
      ms[side] = co_await stopwatch.time(sides[side]->program, incumbent.result.ms, HUGE_VAL);
      best[side] = std::min(best[side], ms[side]);
      worst[side] = std::max(worst[side], ms[side]);
    }
    if (ms[1] > kMostOfRound * ms[0]) co_return false;
  }
  if (best[1] > kMostOfBest * std::min(best[0], incumbent.result.ms)) co_return false;
  incumbent.result.ms = std::min(best[0], incumbent.result.ms);
  challenger.result.ms = best[1];
  co_return true;
}

/// The fastest that has had no duel yet and deserves one, or null.
const Entrant* next_challenger(const std::vector<Entrant>& entrants) {
  const Entrant* fastest = nullptr;
  for (const Entrant& entrant : entrants) {
    const double bar = fastest ? fastest->result.ms : kMostOfBest * entrants[0].result.ms;
    if (entrant.result.outcome == Outcome::NoFaster && entrant.result.ms < bar) fastest = &entrant;
  }
  return fastest;
}

}  // namespace

Task<bool> hold_contest(Workbench& workbench, Stopwatch& stopwatch, std::vector<Contender>& contenders,
                        double expected_ms, FunctionRef<bool()> is_time_up) {
  std::vector<Entrant> entrants;
  double best = HUGE_VAL;
  for (Contender& contender : contenders) {
    if (contender.result.outcome == Outcome::DidNotCompile) continue;
    if (is_time_up()) co_return false;
    const Program program = workbench.load(contender.code);
    contender.result.workgroups = program.kernels.workgroups(0);
    stopwatch.warm_up(program);
    contender.result.ms = co_await stopwatch.time(program, expected_ms, kHopeless * best);
    best = std::min(best, contender.result.ms);
    entrants.push_back({program, contender.result});
  }
  const Entrant& incumbent = entrants[0];
  for (const Entrant& entrant : entrants) {
    double& ms = entrant.result.ms;
    if (is_time_up()) co_return false;
    if (ms < kHopeless * best) ms = std::min(ms, co_await stopwatch.time(entrant.program, ms, ms));
  }

  incumbent.result.outcome = Outcome::Kept;
  for (int duels = 0; duels < kMostDuels; ++duels) {
    const Entrant* challenger = next_challenger(entrants);
    if (!challenger) break;
    challenger->result.outcome = Outcome::Unclear;
    if (!co_await duel(stopwatch, incumbent, *challenger, is_time_up)) {
      if (is_time_up()) co_return false;
      continue;
    }
    challenger->result.outcome = Outcome::Disagrees;
    if (!co_await workbench.agree(incumbent.program, challenger->program, incumbent.result.ms)) continue;
    challenger->result.outcome = Outcome::Kept;
    incumbent.result.outcome = Outcome::NoFaster;
    break;
  }
  co_return true;
}

}  // namespace kiln::tune
