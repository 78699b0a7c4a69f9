#include "json.h"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json parsed(const Report& report) { return Json::parse(to_json(report)); }

Json list_of(const std::vector<Profile::Total>& totals) {
  Json list = Json::array();
  for (const auto& [name, calls, ms] : totals) list.push_back({{"name", name}, {"calls", calls}, {"ms", ms}});
  return list;
}

}  // namespace

Tolerance parse_tolerance(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    const Tolerance defaults;
    return {json.value("rtol", defaults.relative), json.value("atol", defaults.absolute)};
  } catch (const Json::exception& error) {
    throw Error(std::string("data.json is malformed: ") + error.what());
  }
}

std::string json_of(const Report& report) { return text_of(parsed(report)); }

std::string json_of(const Profile& profile) {
  Json report = parsed(profile.report);
  Json& kernels = report["kernels"];
  for (size_t i = 0; i < kernels.size(); ++i) {
    kernels[i].erase("wgsl");
    kernels[i]["ms"] = profile.kernel_ms[i];
  }
  return text_of({{"adapter", report["adapter"]},
                  {"total_ms", profile.total_ms},
                  {"by_kind", list_of(profile.by_kind)},
                  {"by_operators", list_of(profile.by_operators)},
                  {"kernels", kernels}});
}

std::string json_of(const Benchmark& benchmark) {
  Json report = parsed(benchmark.report);
  return text_of({{"backend", report["backend"]},
                  {"adapter", report["adapter"]},
                  {"host_nodes", report["host_nodes"]},
                  {"error", benchmark.error ? Json(*benchmark.error) : Json()},
                  {"device_ms", benchmark.device_ms},
                  {"create_ms", benchmark.create_ms},
                  {"first_run_ms", benchmark.first_run_ms},
                  {"cold_start_ms", benchmark.cold_start_ms()},
                  {"runs", benchmark.runs},
                  {"median_ms", benchmark.median_ms},
                  {"p95_ms", benchmark.p95_ms},
                  {"submit_ms", benchmark.submit_ms},
                  {"memory", report["memory"]}});
}

std::string trace_of(const Profile& profile) {
  Json events = Json::array();
  double microseconds = 0;
  for (size_t i = 0; i < profile.kernel_ms.size(); ++i) {
    const Report::Kernel& kernel = profile.report.kernels[i];
    const double duration = 1000 * profile.kernel_ms[i];
    events.push_back({{"name", kernel.nodes.empty() ? kernel.kind : kernel.nodes.front()},
                      {"cat", kernel.kind},
                      {"ph", "X"},
                      {"ts", microseconds},
                      {"dur", duration},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", {{"nodes", kernel.nodes}, {"pipeline", kernel.pipeline}}}});
    microseconds += duration;
  }
  return text_of({{"traceEvents", events}});
}

}  // namespace kiln::cli
