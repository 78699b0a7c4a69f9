#pragma once

#include <deque>
#include <set>

#include "exec/executable.h"
#include "exec/waits.h"

namespace kiln::exec {

/// For a plan's load_kernels and kernels.
struct CompiledPlan {
  std::vector<backend::CompiledKernel> load;
  std::vector<backend::CompiledKernel> run;
  /// Those that have been requested ahead, so that they compile while the rest are generated.
  std::vector<std::shared_ptr<Pipeline>> pipelines;
  /// For the pipelines of `load` alone, so that preparing the weights need not wait for the others.
  std::shared_ptr<Waits> load_compiles;
};

/// Generates one kernel's code, and returns false if none was missing.
bool generate_next(Context& context, const plan::Plan& plan, CompiledPlan& compiled, int cpu_threads = 0);

/// Makes an Executable ready: requests all its pipelines, and while they compile uploads the weights that the session
/// does not hold yet. Load kernels run in batches, after each of which the buffers that only they needed are freed.
/// The store is then left with each weight in the form that this plan reads, if the original follows from that.
class Loader {
 public:
  static constexpr int64_t kBatchBytes = 64 << 20;

  Loader(Executable& executable, CompiledPlan compiled, int64_t batch_bytes = kBatchBytes);

  /// Takes a step, and returns whether it was the last. Nothing may be pending in `waits` at the next.
  bool step(Waits& waits);
  /// The weight, if any, whose pages the last step needed and could get neither from the store nor from the host. The
  /// next step expects them in the store.
  WeightRef take_missing() { return std::exchange(missing_, nullptr); }

 private:
  enum class Stage : uint8_t { Start, Upload, Prepare, Finish };

  bool take_step(Waits& waits);
  void start();
  /// Counts as used those pages of a packed weight that only its inverse reads.
  void keep_padding();
  /// Keeps the load kernels that lead to a buffer which the run needs and the session lacks.
  void drop_needless_kernels();
  /// Notes the inverses whose buffers the plan keeps.
  void find_packed();
  /// False if its weight is missing.
  bool materialise(int buffer);
  /// Lets go of the originals of the weights that have been packed so far.
  void keep_packed();
  void choose_batch();
  bool is_batch_written(Waits& waits) const;
  void await_run_pipelines(Waits& waits) const;
  void run_batch();

  Executable& executable_;
  Context& context_;
  const plan::Plan& plan_;
  int64_t batch_bytes_;
  Stage stage_ = Stage::Start;
  KernelList load_kernels_;
  CompiledPlan compiled_;
  std::vector<Bound> bound_;
  /// For each buffer, the last load kernel that binds it.
  std::vector<int> last_use_;
  std::shared_ptr<Waits> load_compiles_;
  /// The buffers to make and fill before the batch can run.
  std::deque<int> unmade_;
  /// By the last load kernel that binds one of their buffers.
  std::multimap<int, const plan::Inverse*> inverses_;
  std::set<const Source*> packed_;
  WeightRef missing_;
  int batch_begin_ = 0;
  int batch_end_ = 0;
};

}  // namespace kiln::exec
