#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What Session::tune takes and finds. Times are in milliseconds.
namespace kiln {

struct TuneOptions {
  /// No measurement starts after this long. Compiling the plans anew comes on top.
  double budget_ms = 10'000;
};

struct Tuning {
  enum class Outcome : std::uint8_t {
    /// It is in use now.
    Kept,
    NoFaster,
    /// It seemed faster, but was not so in every round.
    Unclear,
    /// It was faster, but its results could not be shown to be the same.
    Disagrees,
    DidNotCompile,
  };
  struct Candidate {
    /// The rule that chose its tile and threads: a profile's name, "more-cores" or "fewer-cores".
    std::string schedule;
    /// For the heaviest kernel of the class. 0 if it did not run.
    double ms = 0;
    std::int64_t workgroups = 0;
    Outcome outcome = Outcome::NoFaster;
  };
  /// Kernels of one kind and about the same sizes, which share a schedule.
  struct SizeClass {
    std::string name;
    int kernels = 0;
    /// The first node of the heaviest.
    std::string node;
    /// Estimates for all of them together.
    double before_ms = 0;
    double after_ms = 0;
    /// The schedule that was in use comes first.
    std::vector<Candidate> candidates;
  };

  /// Those whose candidates were timed, in that order.
  std::vector<SizeClass> classes;
  /// Those that the budget, or the memory, did not reach to.
  int classes_left = 0;
  /// The sums over `classes`.
  double before_ms = 0;
  double after_ms = 0;
  /// How long tuning took, and how much of that went to waiting for pipelines, and to work on the GPU.
  double ms = 0;
  double compile_ms = 0;
  double gpu_ms = 0;
};

/// As "did-not-compile".
const char* name_of(Tuning::Outcome outcome);
/// One object, whose keys are the names of the members.
std::string to_json(const Tuning& tuning);

}  // namespace kiln
