#include "setup.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <random>

#include "files.h"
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

std::pair<std::string, std::string> split_name(const std::string& argument, const std::vector<ValueInfo>& values) {
  // Names and paths may both hold '=', so a known name decides.
  for (const ValueInfo& value : values) {
    if (argument.starts_with(value.name + '=')) return {value.name, argument.substr(value.name.size() + 1)};
  }
  const size_t equals = argument.find('=');
  if (equals != std::string::npos) return {argument.substr(0, equals), argument.substr(equals + 1)};
  if (values.size() != 1) throw Error("expected NAME=FILE, got \"" + argument + '"');
  return {values.front().name, argument};
}

/// An element's bits. Floats are multiples of 1/128 from 0 to 1, which every float type holds exactly. Bytes take any
/// value, as in an image; wider integers may be indices or masks, and so are 0 or 1.
uint64_t random_element(DType dtype, std::mt19937& random) {
  const float fraction = static_cast<float>(random() % 128 + 1) / 128;
  const auto bits = std::bit_cast<uint32_t>(fraction);
  switch (dtype) {
    case DType::Float32: return bits;
    case DType::Float64: return std::bit_cast<uint64_t>(static_cast<double>(fraction));
    case DType::Bfloat16: return bits >> 16;
    case DType::Float16: return (bits - ((127U - 15U) << 23)) >> 13;
    case DType::Uint8:
    case DType::Int8: return random() % 256;
    default: return random() % 2;
  }
}

Tensor seeded_tensor(const ValueInfo& input, std::mt19937& random) {
  if (!input.dtype || !input.shape)
    throw Error("input \"" + input.name + "\": the model gives no shape for it, so pass it with --input");
  std::vector<int64_t> shape;
  double count = 1;
  for (const Dimension& dimension : *input.shape)
    count *= static_cast<double>(shape.emplace_back(dimension.size.value_or(1)));
  if (count > INT32_MAX) throw Error("input \"" + input.name + "\": " + to_string(input) + " is too large to make up");
  if (std::any_of(input.shape->begin(), input.shape->end(),
                  [](const Dimension& dimension) { return !dimension.size; })) {
    print_error("input \"" + input.name + "\" is " + to_string(input) + " and taken as " + list_text(shape) +
                "; see --dim and --input");
  }

  const auto bits = static_cast<size_t>(bits_of(*input.dtype));
  const size_t width = (bits + 7) / 8;
  std::vector<std::byte> data((static_cast<size_t>(count) * bits + 7) / 8);
  for (size_t offset = 0; offset < data.size(); offset += width) {
    const uint64_t element = random_element(*input.dtype, random);
    std::memcpy(&data[offset], &element, width);
  }
  return {*input.dtype, std::move(shape), std::move(data)};
}

}  // namespace

SessionOptions session_options(const Options& options) {
  SessionOptions session{.backend = options.backend, .allow_host = !options.no_host};
  for (const std::string& argument : options.dimensions) session.dimensions.insert(parse_dimension(argument));
  if (options.backend == Backend::Gpu) session.device = Device::open(options.device);
  return session;
}

std::optional<AdapterInfo> adapter_of(const SessionOptions& options) {
  return options.device ? std::optional(options.device->adapter()) : std::nullopt;
}

std::map<std::string, std::string> named_files(const std::vector<std::string>& arguments,
                                               const std::vector<ValueInfo>& values) {
  std::map<std::string, std::string> files;
  for (const std::string& argument : arguments) {
    const auto [entry, is_new] = files.insert(split_name(argument, values));
    if (!is_new) throw Error('"' + entry->first + "\" is given twice");
  }
  return files;
}

NamedTensors given_inputs(const Options& options, const Session& session) {
  NamedTensors inputs;
  for (const auto& [name, path] : named_files(options.inputs, session.inputs()))
    inputs.emplace(name, read_tensor(path));
  return inputs;
}

NamedTensors given_or_seeded_inputs(const Options& options, const Session& session) {
  NamedTensors inputs = given_inputs(options, session);
  std::mt19937 random(options.seed);
  for (const ValueInfo& input : session.inputs()) {
    if (!inputs.contains(input.name)) inputs.emplace(input.name, seeded_tensor(input, random));
  }
  return inputs;
}

NamedTensors run_and_read(const Session& session, const NamedTensors& inputs) {
  NamedTensors outputs = session.run(inputs);
  for (const auto& [name, output] : outputs) output.data();
  return outputs;
}

}  // namespace kiln::cli
