#include "advice.h"

#include <array>

namespace kiln::cli {
namespace {

/// Reading this back takes as long as a small model's whole run.
constexpr int64_t kLargeOutputBytes = 4'000'000;
/// Beyond the largest networks whose loops are not written out.
constexpr size_t kManyKernels = 1500;

struct Remedy {
  std::string_view refusal;
  const char* advice;
};
/// The refusals of the compiler that an export can mend.
constexpr std::array<Remedy, 3> kRemedies{{
    {"not fused into attention", "Export the model without its attention weights as outputs"},
    {"not grown in place", "Each run copies that cache; make it smaller, or of a type of 16 bits or more"},
    {"not shortened", "End the model before that node, and do the rest in the program"},
}};

/// One line for each reason.
void add_notes(Lines& lines, const std::vector<Report::Note>& notes, const std::string& cost, const char* advice) {
  std::map<std::string, std::vector<std::string>> nodes_by_reason;
  for (const auto& [node, reason] : notes) nodes_by_reason[reason].push_back(node);
  for (const auto& [reason, nodes] : nodes_by_reason)
    lines.push_back(first_few(nodes) + ": " + cost + reason + ". " + advice + '.');
}

}  // namespace

Lines advice_on(const Observation& observation) {
  const Report& report = observation.report;
  Lines lines;
  add_notes(lines, report.host_nodes, "runs on the host, since ", "Export that part in float32");
  add_notes(lines, report.read_backs, "the run waits for the GPU, since ",
            "Make that a constant or an input, or end the model before it");
  for (const auto& [refusal, advice] : kRemedies) {
    std::vector<Report::Note> notes = report.refusals;
    std::erase_if(notes, [&](const Report::Note& note) { return !note.reason.starts_with(refusal); });
    add_notes(lines, notes, "", advice);
  }
  if (observation.recompiles)
    lines.emplace_back("Other sizes compile a new plan. Where they change from run to run, pad inputs to a few sizes.");
  if (report.kernels.size() > kManyKernels) {
    lines.push_back(
        format("A run has %zu kernels, each with its own dispatch. Where the export wrote out a loop, "
               "keep it as LSTM, GRU, Scan or Loop.",
               report.kernels.size()));
  }
  Lines large;
  for (const auto& [name, bytes] : observation.output_bytes) {
    if (bytes >= kLargeOutputBytes) large.push_back('"' + name + "\" (" + size_text(bytes) + ')');
  }
  if (!large.empty())
    lines.push_back(first_few(large) +
                    ": large to read back. Leave it on the GPU, or give only what the program needs.");
  return lines;
}

}  // namespace kiln::cli
