#pragma once

#include "gpu/executable.h"
#include "runtime/state.h"

namespace kiln {
namespace runtime {

/// A traced segment and what runs it.
struct Stage {
  onnx::Segment segment;
  /// Null where the segment computes nothing, or is for the reference evaluator.
  std::unique_ptr<gpu::Executable> executable;
  /// Whether a run had to wait for segment.read_back, which may also be on the host already.
  bool has_read_back = false;
};

using StageRef = std::shared_ptr<Stage>;

/// As Report::backend.
std::string name_of(Backend backend);

}  // namespace runtime

struct Session::State {
  /// For each place in the program where a segment starts.
  static constexpr size_t kMaxStages = 16;

  State(onnx::Program program, const SessionOptions& options);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  Backend backend() const { return cpu_threads > 0 ? Backend::Cpu : device ? Backend::Gpu : Backend::Reference; }
  /// A cached stage that holds for the frame, with its symbols in `symbols`; else null.
  runtime::StageRef find_stage(const onnx::Frame& frame, onnx::Ints& symbols);
  void cache_stage(int position, runtime::StageRef stage);

  /// Absent on the reference back end.
  std::optional<Device> device;
  /// 0 on any back end but the CPU's.
  int cpu_threads;
  bool allow_host;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  onnx::Tracer tracer;
  gpu::Workspace workspace;
  /// By position, the latest used first.
  std::map<int, std::vector<runtime::StageRef>> stages;

  // For the report.
  std::vector<runtime::StageRef> latest;
  int compilations = 0;
  std::vector<Report::Fallback> fallbacks;
};

}  // namespace kiln
