#pragma once

#include <list>

#include "exec/loader.h"
#include "tune/stopwatch.h"

namespace kiln::tune {

/// Waits for the pipelines, and says whether all have compiled.
Task<bool> compiles(exec::Context& context, const exec::CompiledPlan& code);

/// Buffers on which the schedules of one kernel run. They read the session's weights, and write nothing of the
/// session's.
class Workbench {
 public:
  /// `plan` has the buffers of `executable`'s, and after them those that schedules need; its kernels are overwritten.
  /// `kernel` is unscheduled. To need more than `most_bytes` is an AllocationError.
  struct Setting {
    plan::Plan& plan;
    const exec::Executable& executable;
    const plan::Kernel& kernel;
    std::span<const int64_t> symbols;
    int64_t most_bytes = 0;
  };
  Workbench(exec::Context& context, Stopwatch& stopwatch, const Setting& setting);

  /// Makes the buffers, and seeds the inputs. Once, before all else.
  Task<> prepare();
  /// For code that has compiled. It is valid while the workbench lives.
  Program load(const exec::CompiledPlan& code);
  /// Whether both store the same, but for rounding. Each is expected to take this long at most.
  Task<bool> agree(Program incumbent, Program challenger, double expected_ms);

 private:
  int64_t bytes_of(int buffer) const;
  void allocate(int buffer, int64_t bytes);
  /// Allocates, and gives the kernels that seed what is only read.
  std::vector<plan::Kernel> bind_buffers();
  /// Those that give each buffer which the program writes the same contents each time.
  std::vector<plan::Kernel> resetting_kernels(const Program& program) const;
  Task<> run(std::vector<plan::Kernel> kernels);
  Task<std::vector<float>> checksums(Program program, double expected_ms);

  exec::Context& context_;
  Stopwatch& stopwatch_;
  Setting setting_;
  int checksum_buffer_;
  std::vector<exec::BufferRef> buffers_;
  int64_t allocated_ = 0;
  std::vector<exec::Bound> bound_;
  std::list<exec::KernelList> programs_;
};

}  // namespace kiln::tune
