#pragma once

#include "kiln/kiln.h"
#include "onnx/lower/program.h"

// What the inputs and outputs of a language model's decoder are for, by the names that exporters give them.
namespace kiln::runtime {

/// The input that generation adds: how many of the last positions get logits.
constexpr std::string_view kRowsInput = "rows of logits";
/// Generation reads a prompt in pieces of this many tokens, which bounds its activations.
constexpr int64_t kPieceTokens = 1024;

enum class Role : uint8_t {
  Other,
  Tokens,
  Embeddings,
  /// Keys and values, or recurrent state: what an output of the step before becomes.
  Cache,
  // These follow from the step's extent.
  Mask,
  Positions,
  PastLength,
  UsesCache,
  Rows,
};

/// The positions that a run of a decoder covers.
struct StepExtent {
  int64_t past = 0;
  int64_t tokens = 0;
  int64_t rows = 1;
};

/// The position of the output that an input of this name is fed from, as "past_conv.3" from "present_conv.3"; or -1.
int present_of(std::string_view past, const std::vector<ValueInfo>& outputs);

struct DecoderInterface {
  DecoderInterface(const std::vector<ValueInfo>& inputs, const std::vector<ValueInfo>& outputs);

  bool has(Role role) const;

  /// These follow the inputs.
  std::vector<Role> roles;
  std::vector<int> presents;
};

/// The rows of the model's table of rotations or of positions, if it has one.
std::optional<int64_t> positions_in(const onnx::Program& program);

/// Whether it holds keys or values of the encoder's output, which only the first step makes.
bool is_cross_attention(const ValueInfo& cache);
/// The axis along which a cache has an entry for each position. -1 for recurrent state and a sliding window.
int growing_axis(const ValueInfo& cache);
/// The declared shape, for one sequence and with `length` for each other dynamic size.
std::vector<int64_t> shape_for(const ValueInfo& input, int64_t length);

Tensor integer_tensor(DType dtype, std::vector<int64_t> shape, std::span<const int64_t> pattern);
/// Zeros, with no entries along its dynamic axes.
Tensor empty_input(const ValueInfo& input);
/// An input whose role follows from the extent.
Tensor derived_input(const ValueInfo& input, Role role, const StepExtent& extent);

}  // namespace kiln::runtime
