#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

struct AdapterInfo {
  std::string name;
  /// Whether a CPU stands in for the GPU.
  bool software = false;
  /// Larger tensors are split.
  std::int64_t max_binding_bytes = 0;
  /// The optional WebGPU features that the device was opened with.
  std::vector<std::string> features;
};

struct Dimension {
  /// Absent where the size is dynamic.
  std::optional<std::int64_t> size;
  /// May be empty.
  std::string name;
};

/// What a model declares of an input or output.
struct ValueInfo {
  std::string name;
  /// Only an output may leave its type undeclared. One that is no tensor has none, and a run cannot give it.
  std::optional<DType> dtype;
  /// Absent where the rank is not declared.
  std::optional<std::vector<Dimension>> shape;
  /// Only for the output of a ZipMap, which is given as a matrix: the label of each column, with integers in decimal.
  std::vector<std::string> keys;
};

/// Such as "float32[batch,3,224,224]".
std::string to_string(const ValueInfo& value);

struct ReportOptions {
  /// Fill Report::plan and each kernel's `wgsl`.
  bool sources = false;
};

/// What a session did, and on what.
struct Report {
  struct Note {
    std::string node;
    std::string reason;
  };
  struct Fallback {
    std::string backend;
    std::string reason;
  };
  struct Tuned {
    /// As Tuning::Candidate::schedule.
    std::string schedule;
    /// Over the profile's own schedule, for the kernel of this size class that was timed.
    double speedup = 1;
  };
  struct Kernel {
    std::string kind;
    /// The model's nodes that were fused into it, as "Conv stem/conv1".
    std::vector<std::string> nodes;
    /// Kernels with the same number share a pipeline.
    int pipeline = 0;
    std::int64_t workgroups = 0;
    /// How often a run dispatches it, which is once outside a loop.
    std::int64_t steps = 1;
    /// The size of the buffers that it binds.
    std::int64_t bytes = 0;
    /// Two for each term of its sums, at all steps. Elementwise arithmetic is not counted.
    std::int64_t flops = 0;
    std::string wgsl;
    /// Absent where it has the profile's own schedule.
    std::optional<Tuned> tuned;
    /// "float16" or "int8" where it multiplies in that.
    std::optional<std::string> arithmetic;
  };
  /// The GPU's memory, or the CPU back end's, in bytes.
  struct Memory {
    std::int64_t weights = 0;
    /// The session's scratch memory, and the latest run's inputs, outputs and cache entries.
    std::int64_t activations = 0;
    /// The least that `activations` could be: the largest sum of buffers that are alive at one kernel.
    std::int64_t live = 0;
    /// The room that caches have for further entries.
    std::int64_t spare_cache = 0;
    /// The device's buffers for uploads and read-backs, which `held` and `peak` leave out.
    std::int64_t staging = 0;
    /// All that the device holds, for every session, tensor and pooled buffer; and the most it has held.
    std::int64_t held = 0;
    std::int64_t peak = 0;
  };

  std::string backend;
  /// The back ends that were tried before it.
  std::vector<Fallback> fallbacks;
  /// How many threads of the host work on one run.
  int threads = 1;
  /// Why they are fewer than the machine offers, if it is not by choice.
  std::string threads_reason;
  /// Only on the GPU back end.
  std::optional<AdapterInfo> adapter;
  /// The family of devices that it compiled for, as SessionOptions::device_profile. Empty on the reference back end.
  std::string device_profile;
  std::vector<ValueInfo> inputs;
  /// As Session::overridable.
  std::vector<ValueInfo> overridable;
  std::vector<ValueInfo> outputs;
  /// The nodes that the GPU back end computed on the host.
  std::vector<Note> host_nodes;
  /// The nodes that made the run wait for a value from the GPU.
  std::vector<Note> read_backs;
  /// Fusions that the compiler considered and did not make.
  std::vector<Note> refusals;
  /// In the order they ran.
  std::vector<Kernel> kernels;
  /// The distinct pipelines among the kernels.
  int pipelines = 0;
  /// The plans that the load and the runs have waited for so far, and those that were compiled in idle time.
  int compilations = 0;
  int background_compilations = 0;
  Memory memory;
  /// The buffers and kernels as text, for reading only.
  std::string plan;
};

/// One object, whose keys are the names of the members.
std::string to_json(const Report& report);

}  // namespace kiln
