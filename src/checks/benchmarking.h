#pragma once

#include "checks/comparison.h"
#include "checks/feed.h"
#include "kiln/host.h"

namespace kiln::runtime {

/// Times the first run of a new session and its steady runs, and then compares the first and the last with the CPU.
class Benchmarking final : public Script {
 public:
  Benchmarking(const Session& session, Trial trial, bool check, Benchmark::Times loading, host::Clock now);

  Benchmark take() { return std::move(result_); }

 private:
  struct Run {
    int number = 0;
    Tensors inputs;
    Tensors outputs;
  };

  void time_run(int number, bool keeps);
  void conclude();

  Session session_;
  Judge judge_;
  Feed feed_;
  Benchmark::Times times_;
  host::Clock now_;
  std::vector<double> wholes_;
  std::vector<double> submits_;
  std::vector<Run> kept_;
  Verification check_;
  Benchmark result_;
};

}  // namespace kiln::runtime
