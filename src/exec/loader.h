#pragma once

#include <functional>

#include "base/task.h"
#include "exec/executable.h"

namespace kiln::exec {

/// For a plan's load_kernels and kernels.
struct CompiledPlan {
  std::vector<backend::CompiledKernel> load;
  std::vector<backend::CompiledKernel> run;
  /// Those that have been requested ahead, so that they compile while the rest are generated.
  std::vector<std::shared_ptr<Pipeline>> pipelines;
};

/// Generates the code of each kernel, and starts compiling it. A browser parses shaders on the thread that runs pass
/// through, so work in the background compiles them `in_turn`.
Task<CompiledPlan> generate(Context& context, const plan::Plan& plan, int cpu_threads = 0, bool in_turn = false);

/// A weight's own bytes on a device. The session's plans find them for as long as this lives.
struct WeightPages {
  std::vector<BufferRef> buffers;
  std::vector<ContentsRef> contents;
};

/// Gets a weight that is neither in the session's store nor on the host.
using WeightRestorer = std::function<Task<WeightPages>(const WeightRef& weight)>;

constexpr int64_t kBatchBytes = 64 << 20;

/// Whether a load changes the form in which the session keeps its weights. One whose failure may go unheard must not.
enum class KeptForm : uint8_t { Update, Leave };

/// Makes an Executable ready: while its pipelines compile, uploads the weights that the session does not hold yet. Load
/// kernels run in batches, after each of which the buffers that only they needed are freed. The store is then left with
/// each weight in the form that this plan reads, if the original follows from that.
Task<> load(Executable& executable, CompiledPlan compiled, WeightRestorer restore = {},
            int64_t batch_bytes = kBatchBytes, KeptForm kept_form = KeptForm::Update);

}  // namespace kiln::exec
