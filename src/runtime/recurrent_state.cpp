#include "runtime/recurrent_state.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/signature.h"
#include "runtime/state.h"

namespace kiln::runtime {
namespace {

int position_of(const std::string& name, const std::vector<ValueInfo>& values, std::string_view role) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  if (found == values.end()) fail("state: the model has no ", role, " \"", name, "\"; it has ", quoted_names(values));
  return static_cast<int>(found - values.begin());
}

Tensor zeros_for(const ValueInfo& input) {
  if (!input.dtype || !input.shape)
    fail("state \"", input.name, "\": the model declares no shape, so give its first value");
  std::vector<int64_t> shape;
  double count = 1;
  for (const Dimension& dimension : *input.shape)
    count *= static_cast<double>(shape.emplace_back(dimension.size.value_or(1)));
  const int64_t size = byte_size(*input.dtype, static_cast<int64_t>(std::min<double>(count, onnx::kMaxElements)));
  require(size <= INT32_MAX, "state \"", input.name, "\": ", to_string(input),
          " is too large to start as zeros, so give its first value");
  return {*input.dtype, std::move(shape), Bytes(static_cast<size_t>(size))};
}

}  // namespace

RecurrentState::RecurrentState(const Session& session, const std::map<std::string, std::string>& links)
    : output_count_(static_cast<int>(session.outputs().size())) {
  for (const auto& [from, to] : links) {
    const Link link{position_of(from, session.outputs(), "output"), position_of(to, session.inputs(), "input")};
    require(!has_input(link.input), "state: two outputs feed \"", to, '"');
    const std::optional<DType> given = session.outputs()[link.output].dtype;
    const std::optional<DType> taken = session.inputs()[link.input].dtype;
    if (given && taken && given != taken) fail("state: \"", from, "\" is ", *given, ", but \"", to, "\" is ", *taken);
    links_.insert(std::ranges::upper_bound(links_, link.output, {}, &Link::output), link);
  }
}

bool RecurrentState::has_output(int position) const { return std::ranges::count(links_, position, &Link::output) > 0; }
bool RecurrentState::has_input(int position) const { return std::ranges::count(links_, position, &Link::input) > 0; }

OutputChoice RecurrentState::with_state(const OutputChoice& choice) const {
  if (empty() || choice.empty()) return choice;
  OutputChoice made;
  for (int i = 0; i < output_count_; ++i) {
    if (has_output(i) || std::ranges::count(choice, i) > 0) made.push_back(i);
  }
  if (std::ssize(made) == output_count_) made.clear();
  return made;
}

std::vector<Tensor> RecurrentState::complete(const std::vector<ValueInfo>& declared,
                                             std::vector<std::optional<Tensor>> given) {
  require(given.size() == declared.size(), "expected ", declared.size(), " inputs, got ", given.size());
  prune();
  std::vector<Tensor> inputs;
  inputs.reserve(given.size());
  for (int i = 0; i < std::ssize(given); ++i) {
    std::optional<Tensor>& input = given[i];
    if (!input && !has_input(i))
      fail("input \"", declared[i].name, "\": expected ", to_string(declared[i]), ", but it is missing");
    if (!input) input = kept_.empty() ? zeros_for(declared[i]) : *find(i);
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

const Tensor* RecurrentState::find(int position) const {
  const auto link = std::ranges::find(links_, position, &Link::input);
  return link == links_.end() || kept_.empty() ? nullptr : &kept_.back().tensors[link - links_.begin()];
}

std::vector<Tensor> RecurrentState::keep(std::vector<Tensor> outputs, const OutputChoice& choice) {
  if (empty()) return outputs;
  std::vector<Tensor> state;
  std::vector<Tensor> others;
  for (int i = 0; i < std::ssize(outputs); ++i)
    (has_output(choice.empty() ? i : choice[i]) ? state : others).push_back(std::move(outputs[i]));
  kept_.push_back({++generations_, std::move(state)});
  return others;
}

void RecurrentState::settle(Generation generation, bool is_sound) {
  for (Kept& kept : kept_) {
    if (kept.generation == generation) kept.is_sound = is_sound;
  }
  prune();
}

void RecurrentState::prune() {
  for (auto kept = kept_.end(); kept != kept_.begin();) {
    Status status = status_of((--kept)->tensors.front());
    try {
      status.check();
    } catch (const Error&) {
      kept->is_sound = false;
    }
    if (kept->is_sound == false) {
      kept = kept_.erase(kept);
    } else if (kept->is_sound && status.size() == 0) {
      kept = kept_.erase(kept_.begin(), kept);
    }
  }
}

}  // namespace kiln::runtime
