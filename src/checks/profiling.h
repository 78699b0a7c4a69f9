#pragma once

#include "checks/feed.h"
#include "kiln/host.h"

namespace kiln::runtime {

/// Times a session's transfers, each on its own, and then its kernels.
class Profiling final : public Script {
 public:
  Profiling(const Session& session, Trial trial, host::Clock now);

  Profile take() { return std::move(result_); }

 private:
  void time_transfers(const Tensors& inputs, const Tensors& outputs);
  void time_transfer(const std::string& name, const Tensor& tensor, bool is_upload);
  void time_kernels(int run);
  void conclude();

  Session session_;
  Device device_;
  Feed feed_;
  host::Clock now_;
  /// For each kernel, its nanoseconds in each run.
  std::vector<std::vector<double>> samples_;
  /// What divides them all.
  int64_t tick_ = 0;
  Profile result_;
};

}  // namespace kiln::runtime
