#include "checks/feed.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/signature.h"

namespace kiln {
namespace {

/// SplitMix64.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Every float type holds multiples of 1/128 exactly. Wide integers may be indices or masks.
Scalar random_element(DType dtype, uint64_t bits) {
  if (is_float(dtype)) return {.real = static_cast<double>(bits % 128 + 1) / 128};
  return {.integer = static_cast<int64_t>(bits % (dtype == DType::Uint8 || dtype == DType::Int8 ? 256 : 2))};
}

void check_name(const std::string& name, const std::vector<ValueInfo>& values, std::string_view role) {
  if (std::ranges::count(values, name, &ValueInfo::name) == 0)
    fail(role, " \"", name, "\": the model has no such ", role, "; it has ", runtime::quoted_names(values));
}

}  // namespace

Tensor seeded_tensor(const ValueInfo& input, uint32_t seed) {
  require(input.dtype && input.shape, "input \"", input.name,
          "\": the model gives no shape for it, so it must be given");
  std::vector<int64_t> shape;
  double count = 1;
  for (const Dimension& dimension : *input.shape)
    count *= static_cast<double>(shape.emplace_back(dimension.size.value_or(1)));
  require(count <= INT32_MAX, "input \"", input.name, "\": ", to_string(input), " is too large to make up");

  const DType dtype = input.dtype.value_or(DType::Float32);
  if (dtype == DType::String)
    return Tensor::from_strings(std::move(shape), std::vector<std::string>(static_cast<size_t>(count)));
  uint64_t state = seed;
  for (const char letter : input.name) state = next_random(state) + static_cast<unsigned char>(letter);
  Bytes data(static_cast<size_t>(byte_size(dtype, static_cast<int64_t>(count))));
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
    // A lone integer is a size, a count or a flag more often than an index.
    write_element(dtype, data.data(), i,
                  count == 1 && !is_float(dtype) ? Scalar{.integer = 1} : random_element(dtype, next_random(state)));
  }
  return {dtype, std::move(shape), std::move(data)};
}

namespace checks {

Feed::Feed(const Session& session, Trial trial) : session_(session), trial_(std::move(trial)) {
  require(trial_.runs.value_or(1) > 0, "expected at least 1 run, got ", trial_.runs.value_or(1));
  require(trial_.tolerance.value_or(0) >= 0, "expected a tolerance from 0 up, got ", trial_.tolerance.value_or(0));
  if (trial_.frames.empty()) trial_.frames.emplace_back();
  for (const NamedTensors& frame : trial_.frames) {
    for (const auto& [name, tensor] : frame) check_name(name, session.inputs(), "input");
  }
  for (const auto& [output, input] : trial_.state) {
    check_name(output, session.outputs(), "output");
    check_name(input, session.inputs(), "input");
  }
  state_ = runtime::RecurrentState(session, trial_.state);
}

Tensors Feed::inputs(int run) {
  const NamedTensors& frame = trial_.frames[run % trial_.frames.size()];
  Tensors inputs;
  for (const ValueInfo& input : session_.inputs()) {
    const size_t position = inputs.size();
    if (const Tensor* carried = state_.find(static_cast<int>(position))) {
      inputs.push_back(*carried);
    } else if (const auto given = frame.find(input.name); given != frame.end()) {
      inputs.push_back(given->second);
    } else {
      // A lone number may decide the shape of the state, so it stays as it is.
      const auto first = seeded_.find({position, 0});
      const bool is_setting = !state_.empty() && first != seeded_.end() && first->second.byte_size() <= 4;
      const std::pair key(position, is_setting ? 0 : run % kSeededFrames);
      if (!seeded_.contains(key)) seeded_.emplace(key, seeded_tensor(input, trial_.seed + key.second));
      inputs.push_back(seeded_.at(key));
    }
  }
  return inputs;
}

void Feed::take_state(const Tensors& outputs) {
  // A run that fails ends the check, so there is nothing to go back to.
  state_.reset();
  state_.keep(outputs);
}

}  // namespace checks
}  // namespace kiln
