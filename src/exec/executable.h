#pragma once

#include <list>

#include "exec/kernels/repeated_kernels.h"
#include "exec/kv_cache.h"
#include "exec/weight_store.h"

namespace kiln::exec {

/// What the plans of one session share. Scratch is dead between their runs, so one set of slots serves them all.
struct Workspace {
  WeightStore weights;
  std::vector<BufferRef> slots;
  /// Whether a plan has taken the slots and is not wholly submitted, so that no other may use them.
  bool is_busy = false;
  /// Whether the latest plan with caches added a prompt to them.
  bool has_read_prompt = false;
};

/// Whether a buffer is a range of an input or output. The pages of any other are GPU buffers of their own.
inline bool is_part_of_tensor(const plan::Buffer& buffer) {
  return buffer.whole >= 0 && (buffer.role == plan::Role::Input || buffer.role == plan::Role::Output);
}

/// A plan on a device. load() makes it ready.
class Executable {
 public:
  /// The context and the workspace outlive it.
  Executable(Context& context, Workspace& workspace, plan::Plan plan);

  const plan::Plan& plan() const { return plan_; }
  const KernelList& kernels() const { return kernels_; }
  /// Whether a kernel reads the input, or an output is that input.
  bool needs_input(int position) const { return used_[plan_.inputs[position]]; }

  /// Sizes everything for a run.
  void set_symbols(std::span<const int64_t> symbols);
  /// Makes the next run write its uniforms again.
  void forget_symbols() { symbols_.reset(); }
  /// Empty until they are set.
  const std::optional<std::vector<int64_t>>& symbols() const { return symbols_; }
  /// The size of one of the plan's buffers under those symbols.
  int64_t bytes(int buffer) const { return bound_[buffer].size; }
  int64_t weight_bytes() const;
  /// Null unless that buffer of the plan holds weights.
  const BufferRef& weight(int buffer) const { return weights_[buffer]; }

  /// In bytes, under those symbols. Inputs, outputs and the entries in caches count as alive throughout.
  struct Footprint {
    int64_t activations = 0;
    /// The largest sum of buffers that are alive at one kernel, which no placement could beat.
    int64_t live = 0;
    int64_t spare_cache = 0;
  };
  Footprint footprint() const;

  struct Run {
    std::vector<BufferRef> outputs;
    /// One for each kernel that has workgroups. Submit them before anything else is encoded.
    std::vector<host::Dispatch> dispatches;
    /// The number of each in kernels().
    std::vector<int> kernels;
    /// Where encoding goes on. It stops short of the last kernel only after a batch of a loop's steps.
    int next_kernel = 0;
    int64_t next_step = 0;
    /// Keeps copies of inputs until then.
    std::vector<BufferRef> inputs;
  };
  /// `inputs` follows plan().inputs, and may be null where one is not needed. The caches' symbols are filled in here.
  Run encode(std::vector<int64_t> symbols, std::vector<BufferRef> inputs);
  /// The same in two steps, between which no plan of the workspace may run. The first makes the buffers.
  Run allocate(std::vector<int64_t> symbols, std::vector<BufferRef> inputs);
  /// Replaces the run's dispatches by the next ones.
  void encode(Run& run);
  /// How often a run under the latest symbols dispatches a kernel.
  int64_t steps(int kernel) const;
  /// Throws an AllocationError that adds what a run under the latest symbols needs.
  [[noreturn]] void fail_for_memory(std::string_view cause) const;

 private:
  friend class Loader;
  friend class Submission;

  /// The places of a plan::Cache's sizes in cache_sizes_.
  struct CachePlaces {
    int rows = 0;
    int entry_bytes = 0;
    int past = 0;
    int length = 0;
  };

  void assign(const std::vector<backend::CompiledKernel>& compiled);
  Run bind(std::vector<int64_t>& symbols, std::vector<BufferRef>& inputs);
  /// Whether any had to be copied into a new buffer, or this is the first step after a prompt.
  bool extend_caches(std::vector<int64_t>& symbols, std::vector<BufferRef>& tensors);
  void size_slots();
  void reserve_slots();
  void release_large_slots();

  Context& context_;
  Workspace& workspace_;
  plan::Plan plan_;
  KernelList kernels_;
  std::list<RepeatedKernels> loops_;
  /// By kernel, null outside loops.
  std::vector<RepeatedKernels*> loop_of_;

  // These follow the plan's buffers.
  std::vector<bool> used_;
  std::vector<BufferRef> weights_;
  std::vector<ContentsRef> contents_;
  std::vector<int> size_places_;
  std::vector<Bound> bound_;

  SizeEvaluator cache_sizes_;
  std::vector<CachePlaces> cache_places_;
  /// Null without caches.
  std::shared_ptr<Pipeline> copy_rows_;

  SizeEvaluator sizes_;
  std::optional<std::vector<int64_t>> symbols_;
  // These follow the plan's slots. The largest takes the workspace's first, so that plans share them well.
  std::vector<int64_t> slot_bytes_;
  std::vector<int> workspace_slots_;
};

}  // namespace kiln::exec
