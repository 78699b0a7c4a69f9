#include <algorithm>
#include <filesystem>
#include <set>

#include "compare.h"
#include "files.h"
#include "json.h"
#include "setup.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModel = "model.onnx";

/// In order of length first where asked, so that set 10 follows set 9.
std::vector<fs::path> folders_in(const fs::path& parent, std::string_view prefix, bool numbered) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, error)) {
    if (entry.is_directory() && entry.path().filename().string().starts_with(prefix)) folders.push_back(entry.path());
  }
  const auto key = [&](const fs::path& path) { return std::pair(numbered ? path.native().size() : 0, path); };
  std::sort(folders.begin(), folders.end(), [&](const fs::path& a, const fs::path& b) { return key(a) < key(b); });
  return folders;
}

std::vector<fs::path> data_sets_of(const fs::path& folder) { return folders_in(folder, "test_data_set_", true); }
bool is_case(const fs::path& folder) { return fs::exists(folder / kModel) || !data_sets_of(folder).empty(); }

/// A folder that holds no case is itself taken for one, and fails.
std::vector<fs::path> cases_in(const fs::path& folder) {
  std::vector<fs::path> cases;
  if (!is_case(folder)) cases = folders_in(folder, "", false);
  std::erase_if(cases, [](const fs::path& path) { return !is_case(path); });
  return cases.empty() ? std::vector{folder} : cases;
}

std::vector<Tensor> read_numbered(const fs::path& data_set, const std::string& role, size_t expected_count) {
  std::vector<Tensor> tensors;
  for (fs::path path; fs::exists(path = data_set / format("%s_%zu.pb", role.c_str(), tensors.size()));) {
    tensors.push_back(read_tensor(path));
  }
  if (tensors.size() != expected_count) {
    throw Error(format("%s has %zu %s files, but the model has %zu %ss", data_set.filename().c_str(), tensors.size(),
                       role.c_str(), expected_count, role.c_str()));
  }
  return tensors;
}

/// ONNX's older cases store bfloat16 as uint16.
Tensor as_declared(const Tensor& tensor, const ValueInfo& declared) {
  if (tensor.dtype() != DType::Uint16 || declared.dtype != DType::Bfloat16) return tensor;
  return {DType::Bfloat16, tensor.shape(), tensor.data()};
}

std::optional<std::string> check_data_set(const Session& session, const fs::path& data_set, Tolerance tolerance) {
  const std::vector<Tensor> given = read_numbered(data_set, "input", session.inputs().size());
  NamedTensors inputs;
  for (size_t i = 0; i < given.size(); ++i)
    inputs.emplace(session.inputs()[i].name, as_declared(given[i], session.inputs()[i]));
  const NamedTensors outputs = session.run(inputs);
  // A fault on the GPU shows in a read, and comes before any difference.
  for (const auto& [name, output] : outputs) output.data();

  const std::vector<Tensor> expected = read_numbered(data_set, "output", session.outputs().size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const ValueInfo& output = session.outputs()[i];
    if (const auto difference = mismatch(as_declared(expected[i], output), outputs.at(output.name), tolerance)) {
      return data_set.filename().string() + ": output \"" + output.name + "\": " + *difference;
    }
  }
  return std::nullopt;
}

struct Outcome {
  std::optional<std::string> wrong;
  std::set<std::string> host_nodes;
};

Outcome check_case(const fs::path& folder, const SessionOptions& settings) {
  const Session session = Session::from_file(folder / kModel, settings);
  const fs::path data = folder / "data.json";
  const auto [tolerance, max_compilations] = fs::exists(data) ? parse_expectations(read_file(data)) : Expectations();
  const std::vector<fs::path> data_sets = data_sets_of(folder);
  if (data_sets.empty()) throw Error("there is no test_data_set_N folder");

  Outcome outcome;
  for (const fs::path& data_set : data_sets) {
    outcome.wrong = check_data_set(session, data_set, tolerance);
    const Report report = session.report();
    for (const Report::Note& note : report.host_nodes) outcome.host_nodes.insert(note.node);
    if (!outcome.wrong && report.compilations > max_compilations) {
      outcome.wrong = format("%s: expected at most %d compilations, got %d", data_set.filename().c_str(),
                             max_compilations, report.compilations);
    }
    if (outcome.wrong) break;
  }
  return outcome;
}

/// Prints the case's line, and returns whether it passed.
bool run_case(const fs::path& folder, const SessionOptions& settings) {
  const std::string name = (folder.has_filename() ? folder : folder.parent_path()).filename();
  try {
    const auto [wrong, host_nodes] = check_case(folder, settings);
    const std::string note =
        host_nodes.empty() ? "" : " (on the host: " + joined({host_nodes.begin(), host_nodes.end()}) + ')';
    print(wrong ? "WRONG   " + name + note + ": " + *wrong : "ok      " + name + note);
    return !wrong;
  } catch (const Error& error) {
    print("REFUSED " + name + ": " + error.what());
    return false;
  }
}

}  // namespace

int test(const Options& options) {
  const SessionOptions settings = session_options(options);
  print(backend_line(settings));
  int passed = 0;
  int failed = 0;
  for (const std::string& folder : options.folders) {
    for (const fs::path& path : cases_in(folder)) ++(run_case(path, settings) ? passed : failed);
  }
  print(format("%d passed, %d failed", passed, failed));
  return failed == 0 ? 0 : 1;
}

}  // namespace kiln::cli
