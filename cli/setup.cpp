#include "setup.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "convert.h"
#include "files.h"
#include "formats/decode_image.h"
#include "kiln/host.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

std::pair<std::string, int64_t> parse_dimension(const std::string& argument) {
  const size_t equals = argument.rfind('=');
  int64_t size = -1;
  if (equals != std::string::npos) {
    const char* const end = argument.data() + argument.size();
    if (std::from_chars(argument.data() + equals + 1, end, size).ptr != end) size = -1;
  }
  if (size < 0) throw Error("--dim: expected NAME=SIZE, got \"" + argument + '"');
  return {argument.substr(0, equals), size};
}

bool exists(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

/// A bare "a=b.npy" does not count: it is more likely a misspelt name.
bool is_in_a_folder(const std::string& path) { return exists(std::filesystem::path(path).parent_path()); }

using PathTest = bool (*)(const std::string& path);

// Names and paths may both hold '=', so a known name decides, and then a path that makes sense.
std::pair<std::string, std::string> split_name(const std::string& argument, const std::vector<ValueInfo>& values,
                                               PathTest is_likely) {
  std::vector<std::pair<std::string, std::string>> readings;
  for (const ValueInfo& value : values) {
    if (argument.starts_with(value.name + '='))
      readings.emplace_back(value.name, argument.substr(value.name.size() + 1));
  }
  std::ranges::sort(readings, std::greater());
  for (const auto& reading : readings) {
    if (is_likely(reading.second)) return reading;
  }
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || is_likely(argument)) {
    if (values.size() == 1) return {values.front().name, argument};
    if (readings.empty()) throw Error("expected NAME=FILE, got \"" + argument + '"');
  }
  return readings.empty() ? std::pair(argument.substr(0, equals), argument.substr(equals + 1)) : readings.front();
}

/// Files by name, from NAME=FILE arguments. Where there is only one of `values`, FILE alone will do.
std::map<std::string, std::string> named_files(const std::vector<std::string>& arguments,
                                               const std::vector<ValueInfo>& values, PathTest is_likely) {
  std::map<std::string, std::string> files;
  for (const std::string& argument : arguments) {
    const auto [entry, is_new] = files.insert(split_name(argument, values, is_likely));
    if (!is_new) throw Error('"' + entry->first + "\" is given twice");
  }
  return files;
}

/// The inputs whose files are images. Names and paths may both hold '=', so a file that is there decides.
std::map<std::string, ImageOptions> image_inputs(const Options& options) {
  std::map<std::string, ImageOptions> images;
  for (const std::string& argument : options.inputs) {
    size_t path = 0;
    do {
      if (const std::string start = start_of_file(argument.substr(path)); is_image(start)) {
        ImageOptions& image = images[argument.substr(0, path == 0 ? 0 : path - 1)] = options.image;
        image.sixteen_bits = has_sixteen_bits(start);
        break;
      }
      path = argument.find('=', path) + 1;
    } while (path != 0);
  }
  return images;
}

Tensor converted_input(const Tensor& tensor, const std::string& path, const ValueInfo& input) {
  try {
    return converted(tensor, input.dtype.value_or(tensor.dtype()));
  } catch (const Error& error) {
    throw Error("input \"" + input.name + "\", from \"" + path + "\": " + error.what());
  }
}

const ValueInfo* find_value(const std::vector<ValueInfo>& values, const std::string& name) {
  const auto found =
      std::find_if(values.begin(), values.end(), [&](const ValueInfo& value) { return value.name == name; });
  return found == values.end() ? nullptr : &*found;
}

/// NumPy numbers the arrays that were saved without a name.
std::string input_named(const std::string& array, const std::vector<ValueInfo>& inputs) {
  for (size_t i = 0; i < inputs.size() && find_value(inputs, array) == nullptr; ++i) {
    if (array == "arr_" + std::to_string(i)) return inputs[i].name;
  }
  return array;
}

std::string names_of(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueInfo& value : values) names.push_back(value.name);
  return joined(names);
}

}  // namespace

SessionOptions settings_without_device(const Options& options) {
  SessionOptions session{.backend = options.backend,
                         .fallbacks = options.fallbacks,
                         .on_warning = print_error,
                         .allow_host = !options.no_host,
                         .images = image_inputs(options),
                         .threads = options.threads,
                         .seed = options.session_seed,
                         .device_profile = options.device_profile,
                         .tune = !options.no_tuning,
                         .precision = options.precision};
  for (const std::string& argument : options.dimensions) session.dimensions.insert(parse_dimension(argument));
  return session;
}

SessionOptions session_options(const Options& options) {
  SessionOptions session = settings_without_device(options);
  try {
    if (options.backend == Backend::Gpu) session.device = Device::open(options.device);
    if (options.backend == Backend::Cpu) session.device = host::adopt(host::open_cpu(), options.device);
  } catch (const Error&) {
    // The session meets the same error, and falls back.
    if (options.fallbacks.empty()) throw;
  }
  return session;
}

std::string backend_line(const SessionOptions& options) {
  if (options.backend == Backend::Cpu) return "back end: cpu";
  return backend_line(Report{.adapter = options.device ? std::optional(options.device->adapter()) : std::nullopt});
}

void check_dimensions(const Options& options, const std::vector<ValueInfo>& inputs) {
  std::set<std::string> names;
  for (const ValueInfo& input : inputs) {
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) names.insert(dimension.name);
  }
  names.erase("");
  for (const std::string& argument : options.dimensions) {
    const std::string name = parse_dimension(argument).first;
    if (names.contains(name)) continue;
    throw Error("--dim: the model has no dimension \"" + name + "\"; it has " +
                (names.empty() ? "none with a name" : joined({names.begin(), names.end()})));
  }
}

Session load(const Options& options) {
  const Session session = Session::from_file(options.model, session_options(options));
  check_dimensions(options, session.inputs());
  return session;
}

std::map<std::string, std::string> named_outputs(const Options& options, const std::vector<ValueInfo>& outputs) {
  std::map<std::string, std::string> files = named_files(options.outputs, outputs, is_in_a_folder);
  for (const auto& [name, path] : files) {
    if (find_value(outputs, name) == nullptr) {
      throw Error("output \"" + name + "\": the model has no such output; it gives " + names_of(outputs));
    }
    check_output_path(path);
  }
  return files;
}

NamedTensors given_inputs(const Options& options, const Session& session) {
  return given_inputs(options, session.inputs(), session.overridable());
}

NamedTensors given_inputs(const Options& options, const std::vector<ValueInfo>& needed,
                          const std::vector<ValueInfo>& overridable) {
  NamedTensors inputs;
  const auto add = [&](const std::string& name, const std::string& path, const Tensor& tensor) {
    const ValueInfo* input = find_value(needed, name);
    if (input == nullptr) input = find_value(overridable, name);
    if (input == nullptr)
      throw Error("input \"" + name + "\": the model has no such input; it takes " + names_of(needed));
    if (!inputs.emplace(name, converted_input(tensor, path, *input)).second)
      throw Error('"' + name + "\" is given twice");
  };
  std::vector<std::string> single_files;
  for (const std::string& argument : options.inputs) {
    if (!is_archive(argument)) {
      single_files.push_back(argument);
      continue;
    }
    for (const auto& [name, tensor] : read_archive(argument)) add(input_named(name, needed), argument, tensor);
  }
  for (const auto& [name, path] : named_files(single_files, needed, exists)) add(name, path, read_tensor(path));
  return inputs;
}

Trial trial_without_inputs(const Options& options) {
  Trial trial{.seed = options.seed, .runs = options.runs, .tolerance = options.tolerance};
  for (const std::string& argument : options.state) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) throw Error("--state: expected OUTPUT=INPUT, got \"" + argument + '"');
    trial.state.emplace(argument.substr(0, equals), argument.substr(equals + 1));
  }
  return trial;
}

Trial trial_of(const Options& options, const Session& session) {
  Trial trial = trial_without_inputs(options);
  const NamedTensors given = trial.frames.emplace_back(given_inputs(options, session));
  trial = with_accepted_sizes(session, trial);
  for (const ValueInfo& input : session.inputs()) {
    const auto made_up = trial.frames.front().find(input.name);
    if (given.contains(input.name) || made_up == trial.frames.front().end()) continue;
    const Tensor& tensor = made_up->second;
    const bool is_sized = type_text(tensor) != to_string(input);
    print_error("input \"" + input.name + "\" is " + to_string(input) + ", and is taken as " +
                (is_sized ? type_text(tensor) : format("%g", tensor.to_doubles().front())) + "; see --dim and --input");
  }
  return trial;
}

void run_once(const Options& options, const Session& session) {
  session.run(first_inputs(session, trial_of(options, session)));
}

NamedTensors run_and_read(const Session& session, const NamedTensors& inputs) {
  NamedTensors outputs = session.run(inputs);
  for (const auto& [name, output] : outputs) output.data();
  return outputs;
}

}  // namespace kiln::cli
