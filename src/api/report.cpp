#include <algorithm>

#include "api/guard.h"
#include "device/profile.h"
#include "ir/expr/evaluate.h"
#include "ir/plan/tunable.h"
#include "kiln/host.h"
#include "onnx/trace/output_shapes.h"
#include "runtime/compile_segment.h"
#include "runtime/signature.h"

namespace kiln {
namespace {

using PipelineNumbers = std::map<const exec::Pipeline*, int>;

int64_t flops_of(const plan::Kernel& kernel, std::span<const int64_t> symbols) {
  const auto points = [&](const Exprs& vars) { return evaluate(product(plan::extents_of(vars)), symbols).integer; };
  if (kernel.kind == plan::KernelKind::Attention) {
    const Exprs& reduce_axes = kernel.loops[0].reduce_axes;
    const int64_t rows = points({kernel.axes.begin(), kernel.axes.end() - 1}) / kernel.splits;
    return 2 * rows * points({reduce_axes[0]}) * (points({reduce_axes[1]}) + points({kernel.axes.back()}));
  }
  if (kernel.kind == plan::KernelKind::Gemv)
    return 2 * points(kernel.loops[0].reduce_axes) * points(kernel.axes) / kernel.splits;
  int64_t terms = 0;
  for (const plan::Loop& loop : kernel.loops) {
    if (loop.reducer == Reducer::Sum) terms += points(loop.axes) * points(loop.reduce_axes);
  }
  return 2 * terms * (points(kernel.axes) / kernel.splits);
}

void add_kernels(Report& report, const exec::Executable& executable, PipelineNumbers& numbers, bool sources) {
  const exec::KernelList& kernels = executable.kernels();
  const auto dispatches = plan::dispatches_of(executable.plan().kernels);
  for (int i = 0; i < kernels.size(); ++i) {
    const plan::Kernel& planned = dispatches[i][0];
    const exec::Pipeline& pipeline = kernels.pipeline(i);
    Report::Kernel kernel{.kind = std::string(plan::kind_of(planned)),
                          .pipeline = numbers.emplace(&pipeline, numbers.size()).first->second,
                          .workgroups = kernels.workgroups(i)};
    for (const backend::Binding& binding : kernels.bindings(i)) kernel.bytes += executable.bytes(binding.buffer);
    if (executable.symbols()) kernel.steps = executable.steps(i);
    // One dispatch of a Recurrence takes many steps.
    const Expr steps =
        planned.kind == plan::KernelKind::Recurrence ? plan::extents_of(planned.loops[0].reduce_axes)[0] : kernel.steps;
    for (const plan::Kernel& branch : dispatches[i]) {
      for (const std::string& node : branch.nodes) {
        if (!branch.joins_previous || std::ranges::count(kernel.nodes, node) == 0) kernel.nodes.push_back(node);
      }
      if (const auto& symbols = executable.symbols())
        kernel.flops += evaluate(steps, *symbols).integer * flops_of(branch, *symbols);
      if (const auto& tunable = branch.tunable; tunable && tunable->chosen.schedule != report.device_profile)
        kernel.tuned = {tunable->chosen.schedule, 100.0 / tunable->chosen.percent};
    }
    if (const Tile& tile = planned.tile; tile.arithmetic != Arithmetic::Plain || tile.matrices.side > 0)
      kernel.arithmetic = steps_of_word(tile.arithmetic) == 4 ? "int8" : "float16";
    if (sources) kernel.wgsl = pipeline.code;
    report.kernels.push_back(std::move(kernel));
  }
}

}  // namespace

Report Session::report(const ReportOptions& options) const {
  const auto lock = runtime::lock(*this);
  const State& session = runtime::Access::state(api::active(*this));
  Report report{.backend = runtime::name_of(session.backend()),
                .fallbacks = session.fallbacks,
                .threads = std::max(session.cpu_threads, 1),
                .inputs = session.inputs,
                .overridable = session.overridable,
                .outputs = session.outputs,
                .compilations = session.compilations,
                .background_compilations = session.background_compilations};
  if (!session.device) return report;

  const bool is_gpu = session.backend() == Backend::Gpu;
  if (is_gpu) report.adapter = session.device->adapter();
  report.device_profile = session.target.profile->name;
  PipelineNumbers numbers;
  for (const runtime::SegmentRef& compiled : session.latest) {
    for (const auto& [node, reason] : compiled->segment.host_nodes)
      report.host_nodes.push_back({runtime::name_of(node), reason});
    if (compiled->has_read_back)
      report.read_backs.push_back(
          {runtime::name_of(compiled->segment.waiting_node),
           is_gpu ? "a value on the GPU decides a shape or a branch" : "a computed value decides a shape or a branch"});
    if (!compiled->executable) continue;
    const plan::Plan& plan = compiled->executable->plan();
    add_kernels(report, *compiled->executable, numbers, options.sources && is_gpu);
    for (const auto& [node, reason] : plan.refusals) report.refusals.push_back({node, reason});
    const exec::Executable::Footprint footprint = compiled->executable->footprint();
    report.memory.activations = std::max(report.memory.activations, footprint.activations);
    report.memory.live = std::max(report.memory.live, footprint.live);
    report.memory.spare_cache += footprint.spare_cache;
    if (options.sources) report.plan += plan::describe(plan);
  }
  report.pipelines = static_cast<int>(numbers.size());

  const exec::BufferPool& buffers = *runtime::context_of(*session.device).buffers;
  report.memory.weights = session.workspace.weights.resident_bytes();
  report.memory.staging = buffers.device()->staging_bytes();
  report.memory.held = buffers.held_bytes();
  report.memory.peak = buffers.peak_bytes();
  return report;
}

std::vector<ValueInfo> host::infer_outputs(const Session& session) {
  const auto lock = runtime::lock(session);
  try {
    return runtime::declared(onnx::infer_outputs(runtime::Access::state(api::active(session)).program()));
  } catch (const exec::WeightNeeded&) {
    return session.outputs();
  }
}

}  // namespace kiln
