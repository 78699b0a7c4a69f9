#pragma once

#include <cstdint>

// The interface of kiln.Sample. All inputs but the first two may be left out.
namespace kiln::onnx::ops {

enum SampleInput : uint8_t {
  kLogits,
  kSettings,
  /// The seed, and the position of the first token. Without it, the likeliest is taken.
  kDraw,
  /// For each token, how often it has been generated, and a half more if it is in the prompt.
  kCounts,
  kBias,
  kAllowed,
  /// The tokens that the rows follow. All but the first are a draft, and not yet counted.
  kFed,
  kSampleInputs,
};

enum SampleSetting : uint8_t {
  kRepetitionPenalty,
  kPresencePenalty,
  kFrequencyPenalty,
  kTemperature,
  kTopK,
  kTopP,
  /// The negative logarithm of min-p.
  kMostDepth,
  kSampleSettings,
};

}  // namespace kiln::onnx::ops
