#include "tune/workbench.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "exec/buffer_io.h"
#include "ir/expr/evaluate.h"
#include "ir/plan/visible_keys.h"
#include "tune/test_kernels.h"

namespace kiln::tune {
namespace {

using plan::Kernel;

/// Summing in another order changes float32 results this much, and may flip the last bit of narrower ones.
constexpr double kTolerance = 2e-4;
constexpr double kNarrowTolerance = 1e-2;

/// Whether it holds the lengths of sequences. Seeded ones would hide most keys from an attention, and so its work.
bool holds_lengths(const Kernel& kernel, int buffer) {
  if (kernel.kind != plan::KernelKind::Attention) return false;
  const auto [first, last] = plan::visible_keys(kernel.loops[0]);
  return std::ranges::any_of(loads_in(Exprs{first, last}), [&](const Expr& read) { return read->id == buffer; });
}

double tolerance_of(const Kernel& kernel) {
  const auto is_wide = [](const plan::Store* store) { return store->target->dtype == DType::Float32; };
  return !kernel.has_half_factors && std::ranges::all_of(stores_of(kernel), is_wide) ? kTolerance : kNarrowTolerance;
}

}  // namespace

Task<bool> compiles(exec::Context& context, const exec::CompiledPlan& code) {
  std::vector<host::PipelineId> ids;
  for (const auto& pipeline : code.pipelines) {
    if (!pipeline->compiled) ids.push_back(pipeline->id);
  }
  try {
    if (!ids.empty()) co_await Waits(context.device, context.device->await_pipelines(ids));
  } catch (const Error&) {
    co_return false;
  }
  for (const auto& pipeline : code.pipelines) pipeline->compiled = true;
  co_return true;
}

Workbench::Workbench(exec::Context& context, Stopwatch& stopwatch, const Setting& setting)
    : context_(context),
      stopwatch_(stopwatch),
      setting_(setting),
      checksum_buffer_(static_cast<int>(setting.plan.buffers.size())),
      bound_(checksum_buffer_ + 1) {
  const int64_t count = std::ssize(stores_of(setting.kernel)) * kChecksums;
  setting.plan.buffers.push_back({.bytes = plan::bytes_for(DType::Float32, count)});
}

int64_t Workbench::bytes_of(int buffer) const {
  return evaluate(setting_.plan.buffers[buffer].bytes, setting_.symbols).integer;
}

void Workbench::allocate(int buffer, int64_t bytes) {
  allocated_ += bytes;
  if (allocated_ > setting_.most_bytes) throw exec::AllocationError("tuning would need too much memory");
  bound_[buffer] = {.buffer = buffers_.emplace_back(context_.buffers->create(bytes)).get(), .size = bytes};
}

std::vector<Kernel> Workbench::bind_buffers() {
  const Kernel& kernel = setting_.kernel;
  for (const plan::Store* store : stores_of(kernel)) {
    if (const int id = store->target->id; !bound_[id].buffer) allocate(id, bytes_of(id));
  }
  std::vector<int> inputs;
  std::vector<Kernel> seeding;
  for (const int id : buffers_of(kernel)) {
    if (bound_[id].buffer) continue;
    if (const exec::BufferRef& weight = setting_.executable.weight(id)) {
      bound_[id].buffer = buffers_.emplace_back(weight).get();
    } else if (holds_lengths(kernel, id)) {
      allocate(id, bytes_of(id));
      seeding.push_back(seeding_kernel(setting_.plan, id, bytes_of(id), kernel.loops[0].reduce_axes[0].arg(0) - 1));
    } else {
      inputs.push_back(id);
    }
  }
  // To save memory, the inputs of one type all read the buffer of the largest.
  for (const int id : inputs) {
    int largest = -1;
    for (const int other : inputs) {
      const bool is_alike = setting_.plan.buffers[other].dtype == setting_.plan.buffers[id].dtype;
      if (is_alike && (largest < 0 || bytes_of(other) > bytes_of(largest))) largest = other;
    }
    if (!bound_[largest].buffer) {
      allocate(largest, bytes_of(largest));
      seeding.push_back(seeding_kernel(setting_.plan, largest, bytes_of(largest)));
    }
    bound_[id] = bound_[largest];
  }
  return seeding;
}

Task<> Workbench::prepare() { co_await run(bind_buffers()); }

Program Workbench::load(const exec::CompiledPlan& code) {
  for (const backend::CompiledKernel& kernel : code.run) {
    for (const auto& [buffer, written] : kernel.bindings) {
      if (!bound_[buffer].buffer) allocate(buffer, bytes_of(buffer));
    }
  }
  exec::KernelList& kernels = programs_.emplace_back(context_);
  kernels.assign(code.run);
  kernels.set_symbols(setting_.symbols);
  return {kernels, bound_};
}

Task<> Workbench::run(std::vector<Kernel> kernels) {
  if (kernels.empty()) co_return;
  setting_.plan.kernels = std::move(kernels);
  const exec::CompiledPlan code = co_await exec::generate(context_, setting_.plan);
  if (!co_await compiles(context_, code)) fail("a kernel that tuning needs did not compile");
  const Program program = load(code);
  co_await stopwatch_.run(program, stopwatch_.guess_ms(program));
}

std::vector<Kernel> Workbench::resetting_kernels(const Program& program) const {
  std::vector<Kernel> kernels;
  for (int kernel = 0; kernel < program.kernels.size(); ++kernel) {
    for (const auto& [buffer, written] : program.kernels.bindings(kernel)) {
      if (written) kernels.push_back(seeding_kernel(setting_.plan, buffer, bound_[buffer].size));
    }
  }
  return kernels;
}

Task<std::vector<float>> Workbench::checksums(Program program, double expected_ms) {
  // Otherwise what a faulty program leaves unwritten would still hold another's results.
  co_await run(resetting_kernels(program));
  co_await stopwatch_.run(program, expected_ms);
  co_await run(checksum_kernels(setting_.kernel, checksum_buffer_));
  const exec::Bound& result = bound_[checksum_buffer_];
  Waits waits;
  const auto bytes = exec::start_read(*result.buffer, result.size, waits);
  co_await waits;
  std::vector<float> sums(result.size / sizeof(float));
  std::memcpy(sums.data(), bytes.get(), result.size);
  co_return sums;
}

Task<bool> Workbench::agree(Program incumbent, Program challenger, double expected_ms) {
  const std::vector<float> expected = co_await checksums(incumbent, expected_ms);
  const std::vector<float> actual = co_await checksums(challenger, expected_ms);
  for (size_t first = 0; first < expected.size(); first += kChecksums) {
    if (!checksums_agree({&expected[first], kChecksums}, {&actual[first], kChecksums}, tolerance_of(setting_.kernel)))
      co_return false;
  }
  co_return true;
}

}  // namespace kiln::tune
