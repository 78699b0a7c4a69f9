#include "checks/json.h"
#include "kiln/host.h"

namespace kiln {
namespace checks {
namespace {

Json memory_of(const Report::Memory& memory) {
  return Json::object({{"weights", memory.weights},
                       {"activations", memory.activations},
                       {"live", memory.live},
                       {"spare_cache", memory.spare_cache},
                       {"staging", memory.staging},
                       {"held", memory.held},
                       {"peak", memory.peak}});
}

}  // namespace

Json::Json(const AdapterInfo& adapter)
    : Json(object({{"name", adapter.name},
                   {"software", adapter.software},
                   {"max_binding_bytes", adapter.max_binding_bytes},
                   {"features", adapter.features}})) {}

Json::Json(const Dimension& dimension) : Json(object({{"size", dimension.size}, {"name", dimension.name}})) {}

Json::Json(const ValueInfo& value)
    : Json(object({{"name", value.name}, {"dtype", value.dtype}, {"shape", value.shape}})) {
  if (!value.keys.empty()) text.insert(text.size() - 1, ",\"keys\":" + Json(value.keys).text);
}

Json::Json(const Report::Note& note) : Json(object({{"node", note.node}, {"reason", note.reason}})) {}

Json::Json(const Report::Fallback& fallback)
    : Json(object({{"backend", fallback.backend}, {"reason", fallback.reason}})) {}

Json::Json(const Report::Kernel& kernel)
    : Json(object(
          {{"kind", kernel.kind},
           {"nodes", kernel.nodes},
           {"pipeline", kernel.pipeline},
           {"workgroups", kernel.workgroups},
           {"steps", kernel.steps},
           {"bytes", kernel.bytes},
           {"flops", kernel.flops},
           {"wgsl", kernel.wgsl},
           {"arithmetic", kernel.arithmetic},
           {"tuned", kernel.tuned ? object({{"schedule", kernel.tuned->schedule}, {"speedup", kernel.tuned->speedup}})
                                  : Json()}})) {}

Json::Json(const Report& report)
    : Json(object({{"backend", report.backend},
                   {"fallbacks", report.fallbacks},
                   {"threads", report.threads},
                   {"threads_reason", report.threads_reason},
                   {"adapter", report.adapter},
                   {"device_profile", report.device_profile},
                   {"inputs", report.inputs},
                   {"overridable", report.overridable},
                   {"outputs", report.outputs},
                   {"host_nodes", report.host_nodes},
                   {"read_backs", report.read_backs},
                   {"refusals", report.refusals},
                   {"kernels", report.kernels},
                   {"pipelines", report.pipelines},
                   {"compilations", report.compilations},
                   {"background_compilations", report.background_compilations},
                   {"memory", memory_of(report.memory)},
                   {"plan", report.plan}})) {}

}  // namespace checks

std::string to_json(const Report& report) { return checks::Json(report).text; }

std::string host::strings_as_json(const Tensor& tensor) { return checks::Json(tensor.strings()).text; }

}  // namespace kiln
