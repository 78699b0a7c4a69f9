#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "files.h"
#include "setup.h"
#include "text.h"
#include "timing.h"

namespace kiln::cli {
namespace {

/// A name from the model as a file's name that stays in its folder and is not yet taken.
std::string file_name_for(std::string name, std::set<std::string>& taken) {
  std::replace_if(
      name.begin(), name.end(),
      [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

std::multimap<std::string, std::string> output_files(const Options& options, const Session& session) {
  std::multimap<std::string, std::string> files;
  files.merge(named_outputs(options, session.outputs()));
  if (!options.output_folder.empty()) {
    make_folder(options.output_folder);
    std::set<std::string> taken;
    for (const ValueInfo& output : session.outputs()) {
      files.emplace(output.name, options.output_folder + '/' + file_name_for(output.name, taken));
    }
  }
  return files;
}

std::string summary_of(const Tensor& tensor) {
  constexpr size_t kListed = 8;
  std::vector<std::string> parts;
  if (tensor.dtype() == DType::String) {
    for (const std::string& string : tensor.strings()) {
      if (parts.size() <= kListed) parts.push_back(parts.size() < kListed ? '"' + string + '"' : "...");
    }
    return parts.empty() ? "empty" : joined(parts);
  }
  std::vector<double> values = tensor.to_doubles();
  if (values.size() <= kListed) {
    for (const double value : values) parts.push_back(format("%.7g", value));
    return values.empty() ? "empty" : joined(parts);
  }
  const size_t nans = std::erase_if(values, [](double value) { return std::isnan(value); });
  if (!values.empty()) {
    const auto [lowest, highest] = std::minmax_element(values.begin(), values.end());
    parts.push_back(format("from %.7g to %.7g", *lowest, *highest));
  }
  if (nans > 0) parts.push_back(format("%zu NaN", nans));
  return joined(parts);
}

}  // namespace

int run(const Options& options) {
  const SessionOptions settings = session_options(options);
  Stopwatch stopwatch;
  const Session session = Session::from_file(options.model, settings);
  const double load_ms = stopwatch.lap();
  check_dimensions(options, session.inputs());
  print(backend_line(session.report()));

  const auto files = output_files(options, session);
  const NamedTensors inputs = given_inputs(options, session);
  stopwatch.lap();
  const NamedTensors outputs = run_and_read(session, inputs);
  print(format("load: %.1f ms; first run, with read-back: %.1f ms", load_ms, stopwatch.lap()));
  print(note_lines("on the host", session.report().host_nodes));

  for (const ValueInfo& output : session.outputs()) {
    const Tensor& tensor = outputs.at(output.name);
    print("output \"" + output.name + "\": " + type_text(tensor) + ": " + summary_of(tensor));
    if (!output.keys.empty()) print("  its columns: " + joined(output.keys));
  }
  for (const auto& [name, path] : files) {
    write_tensor(path, outputs.at(name));
    print("wrote " + path);
  }
  return 0;
}

}  // namespace kiln::cli
