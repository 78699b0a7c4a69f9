#include "runtime/compile_job.h"

#include "base/error.h"
#include "onnx/trace/boundary.h"

namespace kiln::runtime {

std::string name_of(const graph::Origin& origin) {
  return origin.name.empty() ? origin.op_type : cat(origin.op_type, ' ', origin.name);
}

bool gives_way(const std::optional<Device>& device, exec::Waits& waits) {
  return device && waits.gives_way(context_of(*device).device);
}

CompileJob::CompileJob(Session::State& session, PlanCache& plans, int position, onnx::Segment segment)
    : session_(session),
      plans_(plans),
      position_(position),
      stage_(std::make_shared<CompiledSegment>(std::move(segment))) {
  if (!session.device) return;
  const onnx::Segment& traced = stage_->segment;
  if (!traced.host_nodes.empty()) {
    const auto& [node, reason] = traced.host_nodes.front();
    require(session.allow_host, name_of(node), " would run on the host, which this session does not allow: ", reason);
    return;
  }
  if (traced.graph->outputs.empty()) return;

  passes_ = compile::compile(*traced.graph, context_of(*session.device).target, plan_, traced.boundary->finishes);
}

void CompileJob::compile_next() {
  if (passes_run_ < passes_.size()) {
    if (passes_[passes_run_]()) ++passes_run_;
  } else if (!exec::generate_next(context_of(*session_.device), plan_, compiled_, session_.cpu_threads)) {
    passes_.clear();
    stage_->executable =
        std::make_unique<exec::Executable>(context_of(*session_.device), session_.workspace, std::move(plan_));
    loader_.emplace(*stage_->executable, std::move(compiled_));
    ++session_.compilations;
  }
}

bool CompileJob::step(exec::Waits& waits) {
  if (gives_way(session_.device, waits)) return false;
  if (!passes_.empty()) {
    compile_next();
    return false;
  }
  if (restoration_ && !restoration_->step(waits)) return false;
  if (loader_ && !loader_->step(waits)) {
    if (exec::WeightRef missing = loader_->take_missing()) restoration_.emplace(session_, std::move(missing));
    return false;
  }
  // Sizing it now gives the report its figures before any run.
  if (stage_->executable) stage_->executable->set_symbols(stage_->segment.graph->symbols.hints());
  plans_.add(position_, stage_);
  return true;
}

}  // namespace kiln::runtime
