#pragma once

#include "generate/decoder.h"
#include "runtime/state.h"

namespace kiln::generate {

/// Tokens that are being chosen on the device, one for each row of some logits.
class Choice {
 public:
  /// Starts reading them back.
  Choice(const Tensor& tokens, std::span<const Tensor> results);

  /// For the next step, which need not wait for them.
  const Tensor& tensor() const { return tokens_; }
  Task<std::vector<Token>> read();

 private:
  Tensor tokens_;
  /// The tokens, with the likeliest ones after each; and their log-probabilities, if those are wanted.
  std::vector<onnx::LiveTensor> results_;
  runtime::Status status_;
  Waits waits_;
};

/// Chooses the tokens of one generation.
class Sampler {
 public:
  /// Refuses settings that are out of range.
  Sampler(Decoder::State& decoder, const Sampling& sampling, int64_t prompt_length);

  /// `known` has the tokens that have been read back, and `position` is that of the first one to choose. `fed` has the
  /// tokens that the rows follow, where those are several.
  Task<Choice> choose(Tensor logits, std::span<const int64_t> known, int64_t position, std::optional<Tensor> fed,
                      std::optional<std::vector<uint32_t>> allowed);

 private:
  host::Operator describe(const host::Inputs& inputs) const;
  void prepare(int64_t vocabulary, std::span<const int64_t> known);

  Decoder::State& decoder_;
  Sampling sampling_;
  int64_t prompt_length_;
  /// Those of kiln.Sample. What lasts stays on the device.
  host::Inputs inputs_;
};

}  // namespace kiln::generate
