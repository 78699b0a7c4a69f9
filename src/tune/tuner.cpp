#include "tune/tuner.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compile/schedule/candidates.h"
#include "ir/plan/work.h"
#include "runtime/plans/variants.h"
#include "tune/test_kernels.h"

namespace kiln::tune {
namespace {

using Outcome = Tuning::Outcome;

/// In the foreground it may also take as much as the plan's own activations.
constexpr int64_t kMostBytes = 256 << 20;
/// Classes are entered until so many pipelines are compiling side by side.
constexpr int kPipelinesAtOnce = 12;
/// The most of the budget that goes to finding the heaviest classes.
constexpr double kShareForRanking = 1.0 / 3;

constexpr double kLongestWaitForGainMs = 30'000;

/// For a class that has this share of the time.
size_t most_challengers(double share) { return share >= 0.04 ? SIZE_MAX : share >= 0.01 ? 3 : 2; }

/// Keeps `list` in rising order of `key`. Each sort would be kilobytes of the browser build.
template <class Item, class Key>
void insert_by(std::vector<Item>& list, const Item& item, const Key& key) {
  list.insert(std::ranges::upper_bound(list, key(item), {}, key), item);
}

template <class Item>
Item take_last(std::vector<Item>& list) {
  const Item last = list.back();
  list.pop_back();
  return last;
}

}  // namespace

Tuner::PlanCopy::PlanCopy(runtime::SegmentRef compiled, const Target& target)
    : segment(std::move(compiled)), compilation{graph, target} {
  compilation.target.saves_memory = segment->saves_memory;
  graph.symbols = segment->segment.graph->symbols;
  compilation.plan.buffers = segment->executable->plan().buffers;
}

Tuner::Tuner(Session::State& session, const Settings& settings)
    : session_(session),
      context_(runtime::context_of(*session.device)),
      settings_(settings),
      started_at_(context_.device->now()),
      stopwatch_(context_, session.throughput, settings.in_background) {
  ++context_.tuners;
}

Tuner::~Tuner() { --context_.tuners; }

void Tuner::add(const runtime::SegmentRef& segment) {
  segment->is_tuned = true;
  if (segment->executable) segments_.push_back(segment);
}

void Tuner::find_classes() {
  const Target& target = session_.target;
  for (const runtime::SegmentRef& segment : std::exchange(segments_, {}))
    add_kernels(plans_.emplace_back(segment, target));
  for (auto& [name, size_class] : classes_) {
    size_class.is_known = compile::find_winner(target, name).has_value();
    if (size_class.is_known && settings_.in_background) continue;
    insert_by(untimed_, &size_class,
              [](const SizeClass* item) { return std::pair(!item->is_known, item->work_of_runs); });
  }
  result_.classes_left = static_cast<int>(untimed_.size());
}

void Tuner::add_kernels(PlanCopy& plan) {
  for (const plan::Kernel& kernel : plan.segment->executable->plan().kernels) {
    if (!kernel.tunable || !has_checksums(kernel.tunable->kernel)) continue;
    const plan::Kernel& unscheduled = kernel.tunable->kernel;
    if (plan.compilation.count(plan::extents_of(unscheduled.axes)) == 0) continue;
    const double work = plan.compilation.count({plan::work_of(unscheduled)}) + kDispatchWork;
    SizeClass& size_class = classes_[kernel.tunable->size_class];
    ++size_class.kernels;
    const double steps = plan.compilation.steps(kernel.repeat);
    size_class.work += steps * work;
    size_class.work_of_runs += steps * work * static_cast<double>(plan.segment->runs + 1);
    if (work <= size_class.heaviest_work) continue;
    size_class.plan = &plan;
    size_class.heaviest = kernel.tunable.get();
    size_class.heaviest_work = work;
  }
}

double Tuner::spent_ms() const {
  const double elapsed = context_.device->now() - started_at_;
  if (!settings_.in_background) return elapsed;
  // Between runs that never pause, it goes slowly. The new plan is tuned further in its turn.
  const bool has_gain_waiting = elapsed > kLongestWaitForGainMs && result_.after_ms < result_.before_ms;
  return std::max(stopwatch_.busy_ms(), has_gain_waiting ? settings_.budget_ms : 0);
}

Task<> Tuner::step() {
  const double spent = spent_ms();
  if (!segments_.empty()) {
    find_classes();
  } else if (!untimed_.empty() && spent < (undecided_.empty() ? 1 : kShareForRanking) * settings_.budget_ms) {
    co_await time_incumbent(*take_last(untimed_));
  } else if (!undecided_.empty() && spent < settings_.budget_ms) {
    co_await hold_contests();
  } else {
    if (is_outdated(plans_.front())) co_await runtime::replace_plan(session_, plans_.front().segment);
    plans_.pop_front();
  }
}

Tuning Tuner::take_result() {
  result_.ms = context_.device->now() - started_at_;
  result_.gpu_ms = stopwatch_.busy_ms();
  return std::move(result_);
}

Workbench::Setting Tuner::setting_of(const SizeClass& size_class) const {
  PlanCopy& plan = *size_class.plan;
  const exec::Executable& executable = *plan.segment->executable;
  return {plan.compilation.plan, executable, size_class.heaviest->kernel, plan.graph.symbols.hints(),
          std::max(kMostBytes, settings_.in_background ? 0 : executable.footprint().activations)};
}

Task<Tuner::Entry> Tuner::enter(const SizeClass& size_class, size_t most_challengers) {
  compile::Compilation& compilation = size_class.plan->compilation;
  const plan::Kernel& kernel = size_class.heaviest->kernel;
  const TrackRecord& record = records_[kernel.kind];
  std::vector<std::string_view> rules;
  const std::vector<std::string_view> names = compile::candidate_names(compilation.target);
  for (const std::string_view name : names)
    insert_by(rules, name, [&](std::string_view rule) { return -record.promise(rule); });

  Entry entry{size_class, compile::find_winner(compilation.target, size_class.heaviest->size_class)
                              .value_or(Winner{std::string(names[0])})};
  std::vector<compile::Schedule> schedules{compile::choose_schedule(compilation, kernel, entry.incumbent.schedule)};
  entry.contenders.push_back({.result = {entry.incumbent.schedule}});
  for (const std::string_view rule : rules) {
    const compile::Schedule schedule = compile::choose_schedule(compilation, kernel, rule);
    const size_t place = std::ranges::find(schedules, schedule) - schedules.begin();
    if (place == schedules.size()) {
      if (place > most_challengers || record.keeps_losing(rule)) continue;
      schedules.push_back(schedule);
      entry.contenders.push_back({.result = {std::string(rule)}});
    }
    entry.contenders[place].rules.push_back(rule);
  }
  for (size_t i = 0; i < schedules.size(); ++i) {
    compilation.plan.kernels.clear();
    compile::apply_schedule(compilation, compilation.plan, kernel, schedules[i], compilation.plan.kernels);
    entry.contenders[i].code = co_await exec::generate(context_, compilation.plan);
    // One at a time, since some browsers compile on the thread that also draws the page.
    if (settings_.in_background) co_await compiles(context_, entry.contenders[i].code);
  }
  co_return entry;
}

// Estimates of work cannot tell which kernels leave the GPU idle, and those gain the most.
Task<> Tuner::time_incumbent(SizeClass& size_class) {
  const Entry entry = co_await enter(size_class, 0);
  if (entry.contenders[0].rules.size() == compile::candidate_names(session_.target).size()) {
    --result_.classes_left;
    co_return;
  }
  if (!co_await compiles(context_, entry.contenders[0].code)) co_return;
  try {
    Workbench workbench(context_, stopwatch_, setting_of(size_class));
    co_await workbench.prepare();
    size_class.ms = co_await stopwatch_.calibrate(workbench.load(entry.contenders[0].code));
  } catch (const exec::AllocationError&) {
    co_return;
  }
  ms_of_all_runs_ += size_class.ms_of_runs();
  insert_by(undecided_, &size_class,
            [](const SizeClass* item) { return std::pair(!item->is_known, item->ms_of_runs()); });
}

Task<> Tuner::hold_contests() {
  std::vector<Entry> entries;
  std::set<const exec::Pipeline*> compiling;
  do {
    const SizeClass& size_class = *take_last(undecided_);
    entries.push_back(co_await enter(size_class, most_challengers(size_class.ms_of_runs() / ms_of_all_runs_)));
    for (const Contender& contender : entries.back().contenders) {
      for (const auto& pipeline : contender.code.pipelines) {
        if (!pipeline->compiled) compiling.insert(pipeline.get());
      }
    }
  } while (!undecided_.empty() && !compiling.empty() && compiling.size() < kPipelinesAtOnce);

  // All of them before any is timed, since compiling takes the cores that a software adapter runs on.
  const double start = context_.device->now();
  for (Entry& entry : entries) {
    for (Contender& contender : entry.contenders) {
      if (!co_await compiles(context_, contender.code)) contender.result.outcome = Outcome::DidNotCompile;
    }
  }
  result_.compile_ms += context_.device->now() - start;
  for (Entry& entry : entries) co_await decide(entry);
}

Task<> Tuner::decide(Entry& entry) {
  const auto is_time_up = [&] { return spent_ms() >= settings_.budget_ms + settings_.overtime_ms; };
  if (spent_ms() >= settings_.budget_ms || entry.contenders[0].result.outcome == Outcome::DidNotCompile) co_return;
  try {
    Workbench workbench(context_, stopwatch_, setting_of(entry.size_class));
    co_await workbench.prepare();
    if (co_await hold_contest(workbench, stopwatch_, entry.contenders, entry.size_class.ms, is_time_up)) record(entry);
  } catch (const exec::AllocationError&) {
    co_return;
  }
}

void Tuner::record(const Entry& entry) {
  const SizeClass& size_class = entry.size_class;
  const plan::Tunable& heaviest = *size_class.heaviest;
  const double before = entry.contenders[0].result.ms;
  const double count = size_class.work / size_class.heaviest_work;
  Tuning::SizeClass& found = result_.classes.emplace_back(heaviest.size_class, size_class.kernels,
                                                          heaviest.kernel.nodes.front(), count * before);
  Winner winner;
  double best = before;
  bool is_unclear = false;
  for (const Contender& contender : entry.contenders) {
    const auto& [schedule, ms, workgroups, outcome] = found.candidates.emplace_back(contender.result);
    if (outcome == Outcome::NoFaster || outcome == Outcome::Kept) best = std::min(best, ms);
    is_unclear |= outcome == Outcome::Unclear;
    if (outcome != Outcome::Kept) continue;
    found.after_ms = count * ms;
    winner = {schedule, std::max(static_cast<int>(std::lround(entry.incumbent.percent * ms / before)), 1)};
  }
  for (const Contender& contender : std::span(entry.contenders).subspan(1)) {
    const Outcome outcome = contender.result.outcome;
    const bool is_faulty = outcome == Outcome::Disagrees || outcome == Outcome::DidNotCompile;
    for (const std::string_view rule : contender.rules)
      records_[heaviest.kernel.kind].add(rule, is_faulty ? HUGE_VAL : contender.result.ms, before, best);
  }
  result_.before_ms += found.before_ms;
  result_.after_ms += found.after_ms;
  --result_.classes_left;
  if (winner.schedule == session_.target.profile->name) winner.percent = 100;
  // Noise may have hidden a gain, which a later visit can still find.
  if (!is_unclear || winner.schedule != entry.incumbent.schedule)
    compile::keep_winner(session_.target, heaviest.size_class, winner);
}

bool Tuner::is_outdated(PlanCopy& plan) const {
  return std::ranges::any_of(plan.segment->executable->plan().kernels, [&](const plan::Kernel& kernel) {
    if (!kernel.tunable) return false;
    const plan::Tunable& tunable = *kernel.tunable;
    const std::optional<Winner> winner = compile::find_winner(plan.compilation.target, tunable.size_class);
    return winner && winner->schedule != tunable.chosen.schedule &&
           compile::choose_schedule(plan.compilation, tunable.kernel, winner->schedule) !=
               compile::choose_schedule(plan.compilation, tunable.kernel, tunable.chosen.schedule);
  });
}

}  // namespace kiln::tune
