#include "reference/reference.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "reference/primitives.h"

namespace kiln::reference {
namespace {

using graph::Kind;

struct Evaluation {
  std::vector<int> operands;
  int readers = 0;
  std::shared_ptr<const Bytes> bytes;
};

/// In the order of definition. Each wanted tensor has one more reader, so that it is never freed.
std::map<int, Evaluation> evaluations_for(const graph::Graph& graph, std::span<const int> wanted) {
  std::map<int, Evaluation> evaluations;
  std::vector<int> stack(wanted.begin(), wanted.end());
  while (!stack.empty()) {
    const int id = stack.back();
    stack.pop_back();
    Evaluation& evaluation = evaluations[id];
    if (evaluation.readers++ > 0) continue;
    evaluation.operands = graph::operands_of(graph[id]);
    stack.insert(stack.end(), evaluation.operands.begin(), evaluation.operands.end());
  }
  return evaluations;
}

DType held_as(DType dtype) { return dtype == DType::Float16 || dtype == DType::Bfloat16 ? DType::Float32 : dtype; }

Bytes written_as(DType dtype, const Array& array) {
  const int64_t count = count_of(array.dims);
  if (dtype == array.dtype) return {array.data, array.data + byte_size(dtype, count)};
  Bytes bytes(byte_size(dtype, count));
  for (int64_t i = 0; i < count; ++i) write_element(dtype, bytes.data(), i, read_element(array.dtype, array.data, i));
  return bytes;
}

}  // namespace

std::vector<Bytes> evaluate(const graph::Graph& graph, std::span<const int> wanted,
                            std::span<const std::byte* const> inputs, std::span<const int64_t> symbols) {
  std::map<int, Evaluation> evaluations = evaluations_for(graph, wanted);
  Arrays arrays;
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i) {
    if (evaluations.contains(graph.inputs[i])) arrays[graph.inputs[i]].data = inputs[i];
  }
  for (auto& [id, evaluation] : evaluations) {
    const graph::Definition& definition = graph[id];
    Array& array = arrays[id];
    array.dims = sizes_of(definition.shape, symbols);
    const bool is_given = definition.kind == Kind::Input || definition.kind == Kind::Constant;
    array.dtype = is_given ? definition.dtype : held_as(definition.dtype);
    if (definition.kind == Kind::Constant) {
      evaluation.bytes = definition.data.read();
    } else if (definition.kind == Kind::Concat) {
      evaluation.bytes = std::make_shared<Bytes>(concatenate(definition, array.dtype, arrays, symbols));
    } else if (!is_given) {
      evaluation.bytes =
          std::make_shared<Bytes>(compute(graph::expand(graph, definition), array.dtype, arrays, symbols));
    }
    if (evaluation.bytes) array.data = evaluation.bytes->data();
    if (array.data == nullptr && count_of(array.dims) != 0) bug("tensor ", id, " has no data");
    for (const int operand : evaluation.operands) {
      if (Evaluation& read = evaluations.at(operand); --read.readers == 0) read.bytes.reset();
    }
  }
  std::vector<Bytes> results;
  for (const int id : wanted) results.push_back(written_as(graph[id].dtype, arrays.at(id)));
  return results;
}

}  // namespace kiln::reference
