// Makes up inputs for a model whose sizes are open.
#include <algorithm>
#include <charconv>

#include "api/guard.h"
#include "api/native/size_search.h"
#include "base/error.h"
#include "checks/comparison.h"
#include "checks/feed.h"
#include "kiln/exports.h"
#include "onnx/lower/code.h"
#include "runtime/driver.h"
#include "runtime/signature.h"

namespace kiln {
namespace {

using api::Sizes;

/// That the search may add to the inputs. More is no likely size, and would take long to try.
constexpr double kMostElements = 1 << 22;

bool contains(std::string text, std::string_view word) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text.find(word) != std::string::npos;
}

/// The sizes that a session's inputs leave open, and a frame does not settle. Those of one name are one.
class OpenSizes {
 public:
  OpenSizes(const Session& session, const NamedTensors& frame, int64_t length) {
    for (const ValueInfo& input : session.inputs()) {
      const auto given = frame.find(input.name);
      if (!input.shape) continue;
      if (given == frame.end()) {
        if (!runtime::static_shape(input)) inputs_.push_back(input);
        continue;
      }
      const Sizes& shape = given->second.shape();
      for (size_t axis = 0; axis < std::min(shape.size(), input.shape->size()); ++axis)
        settled_.emplace((*input.shape)[axis].name, shape[axis]);
    }
    settled_.erase("");
    for (ValueInfo& input : inputs_) {
      lengths.emplace_back();
      for (size_t axis = 0; axis < input.shape->size(); ++axis) add(input, axis, length);
    }
  }

  /// The inputs that have them, with these sizes.
  std::vector<ValueInfo> inputs_with(const Sizes& sizes) const {
    std::vector<ValueInfo> inputs = inputs_;
    for (ValueInfo& input : inputs) {
      for (auto& [size, name] : *input.shape) {
        if (!size) size = settled_.contains(name) ? settled_.at(name) : sizes[numbers_.at(name)];
      }
    }
    return inputs;
  }

  /// An empty input, such as a cache, passes whatever its other sizes are. The outputs that share their names tell.
  Sizes corrected(Sizes sizes, const std::vector<ValueInfo>& declared, const checks::Tensors& outputs) const {
    std::map<std::string, size_t> unchecked = numbers_;
    for (const ValueInfo& input : inputs_with(sizes)) {
      const bool is_empty = std::ranges::count(*input.shape, 0, &Dimension::size) > 0;
      for (const auto& [size, name] : *input.shape) {
        if (!is_empty || size == 0) unchecked.erase(name);
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Sizes& shape = outputs[i].shape();
      if (!declared[i].shape || declared[i].shape->size() != shape.size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (const auto found = unchecked.find((*declared[i].shape)[axis].name); found != unchecked.end())
          sizes[found->second] = shape[axis];
      }
    }
    return sizes;
  }

  Sizes start;
  api::Lengths lengths;

 private:
  void add(ValueInfo& input, size_t axis, int64_t length) {
    auto& [size, name] = (*input.shape)[axis];
    const bool is_batch = contains(name, "batch") || (axis == 0 && input.shape->size() > 1);
    // With an empty cache, the past and the new tokens together are as many as the new ones.
    const bool is_past = contains(name, "past") && !contains(name, "+");
    if (name.empty() || name == "?") name = cat(input.name, '\0', axis);
    if (size || settled_.contains(name) || !numbers_.emplace(name, start.size()).second) return;
    if (!is_batch && !is_past) lengths.back().push_back(start.size());
    start.push_back(is_batch ? 1 : is_past ? 0 : length);
  }

  std::vector<ValueInfo> inputs_;
  std::map<std::string, int64_t> settled_;
  std::map<std::string, size_t> numbers_;
};

const onnx::TensorData* constant_at(const onnx::Code& code, int value) {
  const onnx::ValueFacts& facts = code.values[value];
  if (facts.definition < 0) return facts.weight;
  const onnx::Instruction& maker = code.instructions[facts.definition];
  const bool is_constant = maker.origin.op_type == "Constant" && maker.attributes.size() == 1;
  return is_constant ? maker.attributes.front().attribute->tensor.get() : nullptr;
}

/// For each lone integer that the model compares with a constant, as a sampling rate, that constant.
NamedTensors settings_of(const Session& session, const onnx::Code& code) {
  NamedTensors settings;
  for (const onnx::Instruction& instruction : code.instructions) {
    if (instruction.origin.op_type != "Equal" || instruction.inputs.size() != 2) continue;
    const auto [number, other] = std::minmax(instruction.inputs[0], instruction.inputs[1]);
    if (number < 0 || number >= std::ssize(session.inputs())) continue;
    const ValueInfo& input = session.inputs()[number];
    const std::optional<Sizes> shape = runtime::static_shape(input);
    const onnx::TensorData* constant = constant_at(code, other);
    if (!shape || !constant || !is_integer(constant->dtype) || constant->dtype != input.dtype) continue;
    const bool are_lone =
        std::ranges::count(*shape, 1) == std::ssize(*shape) && constant->data.size() == byte_size(constant->dtype, 1);
    if (are_lone) settings.emplace(input.name, Tensor(constant->dtype, *shape, *constant->data.read()));
  }
  return settings;
}

/// A mask with gaps is padding of a kind that no tokeniser makes, and which fused attention does not take.
Tensor made_up(const ValueInfo& input, uint32_t seed) {
  Tensor tensor = seeded_tensor(input, seed);
  const DType dtype = tensor.dtype();
  if (!contains(input.name, "mask") || !(is_integer(dtype) || dtype == DType::Bool)) return tensor;
  Bytes ones(tensor.data().size());
  for (int64_t i = 0; i < tensor.byte_size() * 8 / bits_of(dtype); ++i)
    write_element(dtype, ones.data(), i, {.integer = 1});
  return {dtype, tensor.shape(), std::move(ones)};
}

NamedTensors with_made_up(NamedTensors frame, const std::vector<ValueInfo>& inputs, uint32_t seed) {
  for (const ValueInfo& input : inputs) frame.emplace(input.name, made_up(input, seed));
  return frame;
}

double elements_in(const std::vector<ValueInfo>& inputs) {
  double total = 0;
  for (const ValueInfo& input : inputs) {
    double elements = 1;
    for (const Dimension& dimension : *input.shape) elements *= static_cast<double>(*dimension.size);
    total += elements;
  }
  return total;
}

api::Refusal refusal_from(std::string message, const onnx::Code& code) {
  api::Refusal refusal;
  for (int position = 0; position < std::ssize(code.instructions) && refusal.depth == 0; ++position) {
    const std::string label = onnx::label_of(code.instructions[position].origin);
    const size_t found = message.find(label);
    if (found == std::string::npos) continue;
    refusal.depth = position + 1;
    message.erase(0, found + label.size());
  }
  for (size_t i = 1; i < message.size(); ++i) {
    int32_t number = 0;
    // Not the 32 of float32.
    if (std::isalnum(static_cast<unsigned char>(message[i - 1])) == 0)
      std::from_chars(&message[i], message.data() + message.size(), number);
    if (number > 0 && std::ranges::count(refusal.numbers, number) == 0) refusal.numbers.push_back(number);
  }
  return refusal;
}

/// The model's objection to a trial's first frame, if it has one; and else its outputs. An abort is none.
Task<std::optional<std::string>> objection_to(Session session, Trial trial, checks::Tensors& outputs) {
  const checks::Tensors inputs = checks::Feed(session, std::move(trial)).inputs(0);
  try {
    outputs = co_await checks::run_and_read(session, inputs, 0);
  } catch (const Error& error) {
    co_return error.what();
  }
  co_return std::nullopt;
}

}  // namespace

Trial with_accepted_sizes(const Session& session, Trial trial, int64_t length) {
  const Session active = api::active(session);
  const onnx::Program program = runtime::Access::state(active).program();
  if (trial.frames.empty()) trial.frames.emplace_back();
  const NamedTensors settings = settings_of(session, *program.code);
  for (NamedTensors& frame : trial.frames) frame.insert(settings.begin(), settings.end());
  const OpenSizes open(session, trial.frames.front(), length);
  if (open.inputs_with(open.start).empty()) return trial;

  NamedTensors fixed = trial.frames.front();
  for (const ValueInfo& input : session.inputs()) {
    if (runtime::static_shape(input) && !fixed.contains(input.name))
      fixed.emplace(input.name, seeded_tensor(input, trial.seed));
  }
  std::map<Sizes, std::string> objections;
  checks::Tensors outputs;
  const double most_elements = elements_in(open.inputs_with(open.start)) + kMostElements;
  const Sizes sizes = api::search_sizes(open.start, open.lengths, [&](const Sizes& tried) {
    const std::vector<ValueInfo> inputs = open.inputs_with(tried);
    if (elements_in(inputs) > most_elements) return std::optional(api::Refusal{.depth = -1});
    const Trial attempt{.frames = {with_made_up(fixed, inputs, trial.seed)}, .seed = trial.seed};
    const auto objection = runtime::finish(session, objection_to(active, attempt, outputs), trial.is_aborted);
    if (!objection) return std::optional<api::Refusal>();
    api::Refusal refusal = refusal_from(objections[tried] = *objection, *program.code);
    // What no node objects to, such as a given input of the wrong type, is no matter of sizes.
    if (refusal.depth == 0 && tried == open.start) fail(*objection);
    return std::optional(std::move(refusal));
  });

  const std::vector<ValueInfo> inputs = open.inputs_with(open.corrected(sizes, session.outputs(), outputs));
  if (objections.contains(sizes)) {
    std::vector<std::string> types;
    for (const ValueInfo& input : inputs) types.push_back(cat('"', input.name, "\" ", to_string(input)));
    fail("the model accepts none of the ", objections.size(), " sizes that were tried, so give its inputs or their ",
         "sizes; with ", join(types, ", "), ": ", objections.at(sizes));
  }
  if (trial.frames.size() == 1) trial.frames.resize(checks::kSeededFrames, NamedTensors(trial.frames.front()));
  for (uint32_t i = 0; i < trial.frames.size(); ++i)
    trial.frames[i] = with_made_up(std::move(trial.frames[i]), inputs, trial.seed + i);
  return trial;
}

}  // namespace kiln
