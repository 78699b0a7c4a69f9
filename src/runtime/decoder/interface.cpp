#include "runtime/decoder/interface.h"

#include <algorithm>
#include <numeric>

#include "base/blob.h"
#include "base/dtype.h"
#include "base/error.h"
#include "onnx/lower/code.h"
#include "onnx/trace/boundary.h"

namespace kiln::runtime {
namespace {

constexpr std::pair<std::string_view, Role> kRoles[] = {
    {"input_ids", Role::Tokens},           {"inputs_embeds", Role::Embeddings},
    {"attention_mask", Role::Mask},        {"position_ids", Role::Positions},
    {"cache_position", Role::Positions},   {"past_sequence_length", Role::PastLength},
    {"use_cache_branch", Role::UsesCache}, {"num_logits_to_keep", Role::Rows},
    {"logits_to_keep", Role::Rows},        {kRowsInput, Role::Rows},
};

bool mentions(std::string_view name, std::string_view word) { return name.find(word) != std::string_view::npos; }

/// What follows `prefix`, without the "_key_values" that only one name of a pair may have.
std::optional<std::string_view> after(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  constexpr std::string_view kOptional = "_key_values";
  return name.starts_with(kOptional) ? name.substr(kOptional.size()) : name;
}

}  // namespace

int present_of(std::string_view past, const std::vector<ValueInfo>& outputs) {
  const std::optional<std::string_view> rest = after(past, "past");
  for (int i = 0; rest && i < std::ssize(outputs); ++i) {
    if (after(outputs[i].name, "present") == rest) return i;
  }
  return -1;
}

DecoderInterface::DecoderInterface(const std::vector<ValueInfo>& inputs, const std::vector<ValueInfo>& outputs) {
  for (const ValueInfo& input : inputs) {
    const std::string_view name = after(input.name, "decoder_").value_or(input.name);
    Role& role = roles.emplace_back(presents.emplace_back(present_of(name, outputs)) < 0 ? Role::Other : Role::Cache);
    for (const auto& [known, meaning] : kRoles) {
      if (name == known) role = meaning;
    }
  }
}

bool DecoderInterface::has(Role role) const { return std::ranges::find(roles, role) != roles.end(); }

std::optional<int64_t> positions_in(const onnx::Program& program) {
  const onnx::Code& code = *program.code;
  for (const onnx::Instruction& instruction : code.instructions) {
    for (const int input : instruction.inputs) {
      const onnx::TensorData* table = input == onnx::kNoValue ? nullptr : code.values[input].weight;
      if (table == nullptr || table->dims.size() != 2) continue;
      const std::string& op_type = instruction.origin.op_type;
      const bool is_named = mentions(table->name, "embed_positions") || mentions(table->name, "wpe");
      if (is_named || op_type == "GroupQueryAttention" || op_type == "RotaryEmbedding") return table->dims[0];
    }
  }
  return std::nullopt;
}

bool is_cross_attention(const ValueInfo& cache) {
  return mentions(cache.name, "encoder") || mentions(cache.name, "cross");
}

int growing_axis(const ValueInfo& cache) {
  for (int axis = 1; cache.shape && axis < std::ssize(*cache.shape); ++axis) {
    const auto& [size, name] = (*cache.shape)[axis];
    if (!size) return mentions(name, "sliding") ? -1 : axis;
  }
  return -1;
}

std::vector<int64_t> shape_for(const ValueInfo& input, int64_t length) {
  require(input.shape.has_value(), "input \"", input.name, "\": expected the model to declare its axes");
  std::vector<int64_t> shape;
  for (const Dimension& dimension : *input.shape) shape.push_back(dimension.size.value_or(shape.empty() ? 1 : length));
  return shape;
}

Tensor integer_tensor(DType dtype, std::vector<int64_t> shape, std::span<const int64_t> pattern) {
  const int64_t count = onnx::count_of(shape);
  Bytes bytes(byte_size(dtype, count));
  for (int64_t i = 0; i < count && !pattern.empty(); ++i) {
    const int64_t value = pattern[i % std::ssize(pattern)];
    write_element(dtype, bytes.data(), i, is_float(dtype) ? Scalar{.real = static_cast<double>(value)} : Scalar{value});
  }
  return {dtype, std::move(shape), std::move(bytes)};
}

Tensor empty_input(const ValueInfo& input) { return integer_tensor(*input.dtype, shape_for(input, 0), {}); }

Tensor derived_input(const ValueInfo& input, Role role, const StepExtent& extent) {
  std::vector<int64_t> shape = shape_for(input, 1);
  std::vector<int64_t> values{role == Role::Rows         ? extent.rows
                              : role == Role::PastLength ? extent.past
                                                         : role == Role::Mask || extent.past > 0};
  if (role == Role::Positions) {
    values.resize(extent.tokens);
    std::iota(values.begin(), values.end(), extent.past);
  }
  if ((role == Role::Positions || role == Role::Mask) && !shape.empty())
    shape.back() = extent.tokens + (role == Role::Mask ? extent.past : 0);
  return integer_tensor(*input.dtype, std::move(shape), values);
}

}  // namespace kiln::runtime
