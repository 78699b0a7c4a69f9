#include "generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "api/guard.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "onnx/ops/llm/sampling.h"
#include "onnx/ops/registry.h"
#include "runtime/transfer.h"

namespace kiln::generate {
namespace {

namespace ops = onnx::ops;

constexpr int64_t kMostLogprobs = 1024;
/// Bounds what a setting can make of a logit, so that all stays finite.
constexpr double kLargestSetting = 1e6;

void check_range(std::string_view name, double value, double least, double most) {
  require(value >= least && value <= most, name, ": expected a number from ", least, " to ", most, ", got ", value);
}

template <class Element>
Tensor vector_of(DType dtype, const std::vector<Element>& elements) {
  return {dtype, {std::ssize(elements)}, std::as_bytes(std::span(elements))};
}

/// Uploaded once, and not in each run.
Tensor resident(const Decoder::State& decoder, const std::vector<float>& elements) {
  const Tensor tensor = vector_of(DType::Float32, elements);
  if (const std::optional<Device>& device = runtime::Access::state(api::active(decoder.session)).device)
    host::buffer_of(*device, tensor);
  return tensor;
}

Tensor mask_of(std::vector<uint32_t> allowed, int64_t vocabulary) {
  allowed.resize(round_up(vocabulary, 32) / 32);
  if (vocabulary % 32 != 0) allowed.back() &= (1U << vocabulary % 32) - 1;
  require(std::ranges::count(allowed, 0) < std::ssize(allowed), "allowed: expected at least one of the model's ",
          vocabulary, " tokens, got none");
  return vector_of(DType::Uint32, allowed);
}

}  // namespace

Choice::Choice(const Tensor& tokens, std::span<const Tensor> results)
    : tokens_(tokens), status_(runtime::status_of(tokens)) {
  for (const Tensor& result : results) runtime::read_back(waits_, results_.emplace_back(runtime::live_of(result)));
  status_.start_reading(waits_);
}

Task<std::vector<Token>> Choice::read() {
  co_await waits_;
  status_.check();
  std::vector<Token> tokens(tokens_.shape()[1]);
  const int64_t count = runtime::element_count(results_[0]);
  const int64_t each = count / std::ssize(tokens);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t id = read_element(results_[0].dtype, results_[0].host.get(), i).integer;
    const double logprob = results_.size() > 1 ? read_element(DType::Float32, results_[1].host.get(), i).real : 0;
    if (i % each == 0) {
      tokens[i / each] = {id, logprob};
    } else {
      tokens[i / each].top.emplace_back(id, logprob);
    }
  }
  co_return tokens;
}

Sampler::Sampler(Decoder::State& decoder, const Sampling& sampling, int64_t prompt_length)
    : decoder_(decoder), sampling_(sampling), prompt_length_(prompt_length), inputs_(ops::kSampleInputs) {
  check_range("the repetition penalty", sampling.repetition_penalty, 1 / kLargestSetting, kLargestSetting);
  check_range("the presence penalty", sampling.presence_penalty, -kLargestSetting, kLargestSetting);
  check_range("the frequency penalty", sampling.frequency_penalty, -kLargestSetting, kLargestSetting);
  check_range("the temperature", sampling.temperature, 0, kLargestSetting);
  check_range("top-k", static_cast<double>(sampling.top_k), 0, INT32_MAX);
  check_range("top-p", sampling.top_p, 0, 1);
  check_range("min-p", sampling.min_p, 0, 1);
  check_range("logprobs", static_cast<double>(sampling.logprobs.value_or(0)), 0, kMostLogprobs);
  for (const auto& [token, bias] : sampling.logit_bias) check_range("a logit bias", bias, -INFINITY, kLargestSetting);
  if (!sampling_.seed) sampling_.seed = std::random_device()();
}

void Sampler::prepare(int64_t vocabulary, std::span<const int64_t> known) {
  const auto& [repetition, presence, frequency, logit_bias, temperature, top_k, top_p, min_p, seed, logprobs] =
      sampling_;
  if (!inputs_[ops::kSettings]) {
    std::vector<float> settings;
    for (const double setting : {repetition, presence, frequency, temperature, static_cast<double>(top_k), top_p,
                                 std::min(-std::log(min_p), kLargestSetting)})
      settings.push_back(static_cast<float>(setting));
    inputs_[ops::kSettings] = resident(decoder_, settings);
  }
  if (!inputs_[ops::kBias] && !logit_bias.empty()) {
    std::vector<float> biases(vocabulary);
    for (const auto& [token, bias] : logit_bias) {
      check_range("a token of the logit bias", static_cast<double>(token), 0, static_cast<double>(vocabulary - 1));
      biases[token] = static_cast<float>(std::max(bias, -kLargestSetting));
    }
    inputs_[ops::kBias] = resident(decoder_, biases);
  }
  if (!inputs_[ops::kCounts] && (repetition != 1 || presence != 0 || frequency != 0)) {
    std::vector<float> counts(vocabulary);
    for (int64_t i = 0; i < std::ssize(known); ++i) {
      // A prompt may have tokens that the model takes and never gives.
      if (known[i] < vocabulary) counts[known[i]] = i < prompt_length_ ? 0.5F : counts[known[i]] + 1;
    }
    inputs_[ops::kCounts] = vector_of(DType::Float32, counts);
  }
}

host::Operator Sampler::describe(const host::Inputs& inputs) const {
  const bool draws = inputs[ops::kDraw].has_value();
  host::Operator model{.domain = std::string(onnx::kOwnDomain),
                       .type = "Sample",
                       .outputs = {"tokens", inputs[ops::kCounts] ? "counts" : ""}};
  model.attributes["to"] = static_cast<int64_t>(decoder_.token_type);
  model.attributes["top_k"] = draws && sampling_.top_k > 0;
  model.attributes["top_p"] = draws && sampling_.top_p < 1;
  model.attributes["top"] = sampling_.logprobs.value_or(0);
  if (sampling_.logprobs) model.outputs.insert(model.outputs.end(), {"listed", "logprobs"});
  for (const std::optional<Tensor>& input : inputs) model.inputs.push_back({input ? cat(model.inputs.size()) : ""});
  return model;
}

Task<Choice> Sampler::choose(Tensor logits, std::span<const int64_t> known, int64_t position, std::optional<Tensor> fed,
                             std::optional<std::vector<uint32_t>> allowed) {
  const int64_t vocabulary = logits.shape().back();
  prepare(vocabulary, known);
  host::Inputs inputs = inputs_;
  inputs[ops::kLogits] = logits;
  if (sampling_.temperature >= 1 / kLargestSetting)
    inputs[ops::kDraw] = runtime::integer_tensor(DType::Uint32, {2}, {{*sampling_.seed, position}});
  if (allowed) inputs[ops::kAllowed] = mask_of(std::move(*allowed), vocabulary);
  if (inputs[ops::kCounts]) inputs[ops::kFed] = fed;
  std::vector<Tensor> given;
  for (const std::optional<Tensor>& input : inputs) {
    if (input) given.push_back(*input);
  }
  const std::vector<Tensor> outputs = co_await decoder_.apply(describe(inputs), std::move(given));
  // How much of a draft counts is known only once it has been read.
  inputs_[ops::kCounts] = inputs[ops::kCounts] && !fed ? std::optional(outputs[1]) : std::nullopt;
  co_return Choice(outputs[0], sampling_.logprobs ? std::span(outputs).last(2) : std::span(outputs).first(1));
}

}  // namespace kiln::generate
