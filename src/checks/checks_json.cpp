#include "checks/json.h"

namespace kiln {
namespace checks {
namespace {

std::string_view name_of(Verification::Cause cause) {
  switch (cause) {
    case Verification::Cause::WrongKernel: return "wrong-kernel";
    case Verification::Cause::Float16Overflow: return "float16-overflow";
    default: return "not-reproduced";
  }
}

/// Events that follow each other on one track of a trace.
struct Track {
  void add(const std::string& name, std::string_view category, double ms, const Json& details) {
    const double microseconds = 1000 * ms;
    events.push_back(Json::object({{"name", name},
                                   {"cat", category},
                                   {"ph", "X"},
                                   {"ts", end},
                                   {"dur", microseconds},
                                   {"pid", 1},
                                   {"tid", 1},
                                   {"args", details}}));
    end += microseconds;
  }

  void add_transfers(const Profile& profile, bool uploads) {
    for (const auto& [name, upload, bytes, ms] : profile.transfers) {
      if (upload == uploads) add(name, upload ? "upload" : "read-back", ms, Json::object({{"bytes", bytes}}));
    }
  }

  std::vector<Json> events;
  double end = 0;
};

}  // namespace

Json::Json(const Verification::Output& output)
    : Json(object({{"name", output.name},
                   {"type", output.type},
                   {"frame", output.frame},
                   {"error", output.error},
                   {"nans", output.nans},
                   {"infinities", output.infinities},
                   {"constant", output.constant}})) {}

Json::Json(const Verification::Divergence& divergence)
    : Json(object({{"cause", name_of(divergence.cause)},
                   {"frame", divergence.frame},
                   {"node", divergence.node},
                   {"inputs", divergence.inputs},
                   {"outputs", divergence.outputs}})) {}

Json::Json(const Verification& verification)
    : Json(object({{"passed", verification.passed},
                   {"frames", verification.frames},
                   {"tolerance", verification.tolerance},
                   {"outputs", verification.outputs},
                   {"divergence", verification.divergence},
                   {"summary", verification.summary}})) {}

Json::Json(const Profile::Kernel& kernel)
    : Json(object({{"ms", kernel.ms}, {"gflop_per_s", kernel.gflop_per_s}, {"gb_per_s", kernel.gb_per_s}})) {}

Json::Json(const Profile::Total& total)
    : Json(object({{"name", total.name}, {"calls", total.calls}, {"ms", total.ms}, {"share", total.share}})) {}

Json::Json(const Profile::Transfer& transfer)
    : Json(object(
          {{"name", transfer.name}, {"upload", transfer.upload}, {"bytes", transfer.bytes}, {"ms", transfer.ms}})) {}

Json::Json(const Benchmark::Times& times)
    : Json(object({{"device_ms", times.device_ms},
                   {"create_ms", times.create_ms},
                   {"first_run_ms", times.first_run_ms},
                   {"cold_start_ms", times.cold_start_ms},
                   {"runs", times.runs},
                   {"median_ms", times.median_ms},
                   {"p95_ms", times.p95_ms},
                   {"submit_ms", times.submit_ms},
                   {"preprocess_ms", times.preprocess_ms},
                   {"postprocess_ms", times.postprocess_ms}})) {}

}  // namespace checks

using checks::Json;

std::string to_json(const Verification& verification) { return Json(verification).text; }

std::string to_json(const Profile& profile) {
  return Json::object({{"timestamps", profile.timestamps},
                       {"coarse", profile.coarse},
                       {"total_ms", profile.total_ms},
                       {"by_operators", profile.by_operators},
                       {"by_kind", profile.by_kind},
                       {"kernels", profile.kernels},
                       {"compile_ms", profile.compile_ms},
                       {"transfers", profile.transfers},
                       {"report", profile.report}})
      .text;
}

std::string to_json(const Benchmark& benchmark) {
  return Json::object({{"times", benchmark.times},
                       {"check", benchmark.check},
                       {"first_ever", benchmark.first_ever},
                       {"fingerprint", benchmark.fingerprint},
                       {"report", benchmark.report}})
      .text;
}

std::string to_trace(const Profile& profile) {
  checks::Track track;
  track.add_transfers(profile, /*uploads=*/true);
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    const Report::Kernel& kernel = profile.report.kernels[i];
    track.add(kernel.nodes.empty() ? kernel.kind : kernel.nodes.front(), kernel.kind, profile.kernels[i].ms,
              Json::object({{"nodes", kernel.nodes},
                            {"pipeline", kernel.pipeline},
                            {"compile_ms", profile.compile_ms[kernel.pipeline]}}));
  }
  track.add_transfers(profile, /*uploads=*/false);
  return Json::object({{"traceEvents", track.events}}).text;
}

}  // namespace kiln
