#include "runtime/specialisation.h"

#include "base/error.h"
#include "compile/compile.h"

namespace kiln::runtime {

std::string name_of(const graph::Origin& origin) {
  return origin.name.empty() ? origin.op_type : cat(origin.op_type, ' ', origin.name);
}

Specialisation::Specialisation(Session::State& session, int position, onnx::Segment segment)
    : session_(session), position_(position), stage_(std::make_shared<Stage>(std::move(segment))) {
  if (!session.device) return;
  const onnx::Segment& traced = stage_->segment;
  if (!traced.host_nodes.empty()) {
    const auto& [node, reason] = traced.host_nodes.front();
    require(session.allow_host, name_of(node), " would run on the host, which this session does not allow: ", reason);
    return;
  }
  if (traced.outputs.empty()) return;

  gpu::Context& context = context_of(*session.device);
  stage_->executable =
      std::make_unique<gpu::Executable>(context, session.workspace, compile::compile(*traced.graph, context.target));
  loader_.emplace(*stage_->executable, gpu::generate_shaders(stage_->executable->plan()));
  ++session.compilations;
}

bool Specialisation::step(gpu::Waits& waits) {
  if (loader_ && !loader_->step(waits)) return false;
  // Sizing it now gives the report its figures before any run.
  if (stage_->executable) stage_->executable->set_symbols(stage_->segment.graph->symbols.hints());
  session_.cache_stage(position_, stage_);
  return true;
}

}  // namespace kiln::runtime
