#include "runtime/compile_segment.h"

#include "base/error.h"
#include "compile/compile.h"
#include "onnx/trace/boundary.h"
#include "runtime/restore.h"

namespace kiln::runtime {
namespace {

bool needs_kernels(const Session::State& session, const onnx::Segment& segment) {
  if (!session.device) return false;
  if (segment.host_nodes.empty()) return !segment.graph->outputs.empty();
  const auto& [node, reason] = segment.host_nodes.front();
  require(session.allow_host, name_of(node), " would run on the host, which this session does not allow: ", reason);
  return false;
}

Task<exec::CompiledPlan> generate(Session::State& session, CompiledSegment& compiled, bool in_turn) {
  exec::Context& context = context_of(*session.device);
  graph::Graph& graph = *compiled.segment.graph;
  Target target = session.target;
  target.saves_memory = compiled.saves_memory;
  plan::Plan plan = co_await compile::compile(graph, std::move(target), compiled.segment.boundary->finishes);
  if (compiled.traced) compiled.sizes = SizeClass(plan, graph.symbols.hints());
  exec::CompiledPlan code = co_await exec::generate(context, plan, session.cpu_threads, in_turn);
  compiled.executable = std::make_unique<exec::Executable>(context, session.workspace, std::move(plan));
  co_return std::move(code);
}

Task<> load(Session::State& session, CompiledSegment& compiled, exec::CompiledPlan code, exec::KeptForm kept_form) {
  if (kept_form == exec::KeptForm::Update) ++session.compilations;
  const auto restore = [&](const exec::WeightRef& weight) { return restore_on_device(session, weight); };
  co_await exec::load(*compiled.executable, std::move(code), restore, exec::kBatchBytes, kept_form);
  // Sizing it now gives the report its figures before any run.
  compiled.executable->set_symbols(compiled.segment.graph->symbols.hints());
}

}  // namespace

std::string name_of(const graph::Origin& origin) {
  return origin.name.empty() ? origin.op_type : cat(origin.op_type, ' ', origin.name);
}

Task<> make_executable(Session::State& session, CompiledSegment& compiled, exec::KeptForm kept_form) {
  co_await load(session, compiled, co_await generate(session, compiled, kept_form == exec::KeptForm::Leave), kept_form);
}

Task<Compiling> start_compiling(Session::State& session, onnx::Segment segment) {
  Compiling result{std::make_shared<CompiledSegment>(std::move(segment))};
  CompiledSegment& compiled = *result.compiled;
  if (!needs_kernels(session, compiled.segment)) co_return std::move(result);
  if (session.backend() == Backend::Gpu)
    compiled.traced = std::make_shared<TracedSegment>(TracedSegment::copy(compiled.segment));
  result.code = co_await generate(session, compiled, /*in_turn=*/false);
  co_return std::move(result);
}

Task<SegmentRef> finish_compiling(Session::State& session, PlanCache& plans, int position, Compiling compiling) {
  const SegmentRef& compiled = compiling.compiled;
  if (compiled->executable) co_await load(session, *compiled, std::move(compiling.code), exec::KeptForm::Update);
  plans.add(position, compiled);
  co_return compiled;
}

}  // namespace kiln::runtime
