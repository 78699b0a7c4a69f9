#pragma once

#include <list>

#include "compile/compilation.h"
#include "ir/plan/tunable.h"
#include "runtime/session.h"
#include "tune/contest.h"
#include "tune/track_record.h"

namespace kiln::tune {

/// What a kernel with no work costs, as plan::work_of counts.
constexpr double kDispatchWork = 1e6;

/// Finds faster schedules for the kernels of some plans on the GPU, the heaviest first, keeps them among the session's
/// winners, and at last compiles those plans anew.
class Tuner {
 public:
  struct Settings {
    /// In the background only the GPU's time counts, since most of the rest goes to waiting for a turn.
    double budget_ms = 0;
    /// How much longer a class that has been begun may take.
    double overtime_ms = 0;
    /// It then passes over the classes that have a winner, and takes little at a time of the GPU, memory and compiler.
    bool in_background = false;
  };

  Tuner(Session::State& session, const Settings& settings);
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner();

  /// Before the first step.
  void add(const runtime::SegmentRef& segment);
  bool is_done() const { return segments_.empty() && plans_.empty(); }
  /// Times one class, or a few, or replaces a plan.
  Task<> step();
  Tuning take_result();

 private:
  struct PlanCopy {
    PlanCopy(runtime::SegmentRef segment, const Target& target);

    runtime::SegmentRef segment;
    /// Only for its symbols, so that the guards which candidates need stay out of the segment's.
    graph::Graph graph;
    /// Its plan has the segment's buffers, and those of all candidates.
    compile::Compilation compilation;
  };
  struct SizeClass {
    /// The kernel with the most work stands for all.
    PlanCopy* plan = nullptr;
    const plan::Tunable* heaviest = nullptr;
    double heaviest_work = 0;
    int kernels = 0;
    /// Of all its kernels, and of all their runs so far.
    double work = 0;
    double work_of_runs = 0;
    bool is_known = false;
    /// Of the heaviest; 0 until it is timed.
    double ms = 0;

    double ms_of_runs() const { return ms * work_of_runs / heaviest_work; }
  };
  struct Entry {
    const SizeClass& size_class;
    Winner incumbent;
    std::vector<Contender> contenders;
  };

  void add_kernels(PlanCopy& plan);
  void find_classes();
  double spent_ms() const;
  Workbench::Setting setting_of(const SizeClass& size_class) const;
  /// With the incumbent, and at most this many challengers.
  Task<Entry> enter(const SizeClass& size_class, size_t most_challengers);

  Task<> time_incumbent(SizeClass& size_class);

  Task<> hold_contests();
  Task<> decide(Entry& entry);
  void record(const Entry& entry);
  bool is_outdated(PlanCopy& plan) const;

  Session::State& session_;
  exec::Context& context_;
  Settings settings_;
  double started_at_;
  Stopwatch stopwatch_;
  std::vector<runtime::SegmentRef> segments_;
  std::list<PlanCopy> plans_;
  std::map<std::string, SizeClass> classes_;
  /// Each has its most important class last.
  std::vector<SizeClass*> untimed_;
  std::vector<SizeClass*> undecided_;
  double ms_of_all_runs_ = 0;
  std::map<plan::KernelKind, TrackRecord> records_;
  Tuning result_;
};

}  // namespace kiln::tune
