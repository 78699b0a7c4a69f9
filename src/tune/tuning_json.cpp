#include "checks/json.h"
#include "kiln/tuning.h"

namespace kiln {
namespace {

using checks::Json;

Json json_of(const Tuning::SizeClass& size_class) {
  std::vector<Json> candidates;
  candidates.reserve(size_class.candidates.size());
  for (const auto& [schedule, ms, workgroups, outcome] : size_class.candidates) {
    candidates.push_back(
        Json::object({{"schedule", schedule}, {"ms", ms}, {"workgroups", workgroups}, {"outcome", name_of(outcome)}}));
  }
  return Json::object({{"name", size_class.name},
                       {"kernels", size_class.kernels},
                       {"node", size_class.node},
                       {"before_ms", size_class.before_ms},
                       {"after_ms", size_class.after_ms},
                       {"candidates", candidates}});
}

}  // namespace

const char* name_of(Tuning::Outcome outcome) {
  switch (outcome) {
    case Tuning::Outcome::Kept: return "kept";
    case Tuning::Outcome::NoFaster: return "no-faster";
    case Tuning::Outcome::Unclear: return "unclear";
    case Tuning::Outcome::Disagrees: return "disagrees";
    default: return "did-not-compile";
  }
}

std::string to_json(const Tuning& tuning) {
  std::vector<Json> classes;
  classes.reserve(tuning.classes.size());
  for (const Tuning::SizeClass& size_class : tuning.classes) classes.push_back(json_of(size_class));
  return Json::object({{"classes", classes},
                       {"classes_left", tuning.classes_left},
                       {"before_ms", tuning.before_ms},
                       {"after_ms", tuning.after_ms},
                       {"ms", tuning.ms},
                       {"compile_ms", tuning.compile_ms},
                       {"gpu_ms", tuning.gpu_ms}})
      .text;
}

}  // namespace kiln
