#include "reference/reference.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "ir/expr/evaluate.h"
#include "reference/primitives.h"

namespace kiln::reference {
namespace {

using graph::Kind;

struct Evaluation {
  std::vector<int> operands;
  int readers = 0;
  Counter loop;
  std::shared_ptr<const Bytes> bytes;
  /// The same, of a LoopBuffer.
  std::shared_ptr<Bytes> slices;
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

class Evaluator {
 public:
  Evaluator(const graph::Graph& graph, std::span<const int> wanted, std::span<const std::byte* const> inputs,
            std::span<const int64_t> symbols)
      : graph_(graph),
        wanted_(wanted),
        evaluations_(evaluations_for(graph, wanted)),
        next_(evaluations_.begin()),
        symbols_(symbols.begin(), symbols.end()) {
    for (size_t i = 0; i < std::min(inputs.size(), graph_.inputs.size()); ++i) {
      if (evaluations_.contains(graph_.inputs[i])) arrays_[graph_.inputs[i]].data = inputs[i];
    }
  }

  /// Takes the next tensor. False if none was left.
  bool step() {
    if (next_ == evaluations_.end()) return false;
    auto& [id, evaluation] = *next_++;
    evaluation.loop =
        graph::loop_of(graph_, id, evaluation.operands, [&](int operand) { return evaluations_.at(operand).loop; });
    if (evaluation.loop) {
      waiting_.push_back(id);
      return true;
    }
    if (graph_[id].kind == Kind::Repeat) {
      repeat(graph_[id]);
    } else {
      define(id);
    }
    release_operands(id);
    return true;
  }

  std::vector<Bytes> finish() {
    while (step()) {
    }
    std::vector<Bytes> results;
    for (const int id : wanted_) results.push_back(written_as(graph_[id].dtype, arrays_.at(id)));
    return results;
  }

 private:
  void define(int id) {
    const graph::Definition& definition = graph_[id];
    std::shared_ptr<const Bytes>& bytes = evaluations_.at(id).bytes;
    Array& array = arrays_[id];
    array.dims = sizes_of(definition.shape, symbols_);
    const bool is_given = definition.kind == Kind::Input || definition.kind == Kind::Constant;
    array.dtype = is_given ? definition.dtype : held_as(definition.dtype);
    if (definition.kind == Kind::Constant) {
      bytes = definition.data.read();
    } else if (definition.kind == Kind::Concat) {
      bytes = std::make_shared<Bytes>(concatenate(definition, array.dtype, arrays_, symbols_));
    } else if (definition.kind == Kind::LoopBuffer) {
      bytes = evaluations_.at(id).slices = std::make_shared<Bytes>(byte_size(array.dtype, count_of(array.dims)));
      for (const int first : definition.operands) write_slice(id, first, 0);
    } else if (definition.kind == Kind::LoopOutput) {
      bytes = evaluations_.at(definition.operands[0]).bytes;
    } else if (!is_given) {
      bytes = std::make_shared<Bytes>(compute(graph::expand(graph_, definition), array.dtype, arrays_, symbols_));
    }
    if (bytes) array.data = bytes->data();
    if (array.data == nullptr && count_of(array.dims) != 0) bug("tensor ", id, " has no data");
  }

  void write_slice(int buffer, int slice, int64_t position) {
    const Array& from = arrays_.at(slice);
    std::byte* into = evaluations_.at(buffer).slices->data();
    const DType dtype = arrays_.at(buffer).dtype;
    for (int64_t i = 0, count = count_of(from.dims); i < count; ++i)
      write_element(dtype, into, position * count + i, read_element(from.dtype, from.data, i));
  }

  void repeat(const graph::Definition& loop) {
    const Counter counter = graph_.symbols.counter_in(loop.body);
    for (int64_t step = 0, steps = kiln::evaluate(counter.steps, symbols_).integer; step < steps; ++step) {
      symbols_[counter.symbol] = kSymbolRange.min + step;
      for (const int id : waiting_) define(id);
      for (size_t i = 1; i < loop.body.size(); ++i)
        write_slice(loop.operands[2 * i - 2], loop.operands[2 * i - 1], kiln::evaluate(loop.body[i], symbols_).integer);
    }
    for (const int id : std::exchange(waiting_, {})) release_operands(id);
  }

  void release_operands(int id) {
    for (const int operand : evaluations_.at(id).operands) {
      if (Evaluation& read = evaluations_.at(operand); --read.readers == 0) read.bytes = read.slices = nullptr;
    }
  }

  const graph::Graph& graph_;
  std::span<const int> wanted_;
  std::map<int, Evaluation> evaluations_;
  std::map<int, Evaluation>::iterator next_;
  Ints symbols_;
  Arrays arrays_;
  /// The body of the loop whose Repeat comes next.
  std::vector<int> waiting_;
};

}  // namespace

std::vector<Bytes> evaluate(const graph::Graph& graph, std::span<const int> wanted,
                            std::span<const std::byte* const> inputs, std::span<const int64_t> symbols) {
  return Evaluator(graph, wanted, inputs, symbols).finish();
}

Task<std::vector<Bytes>> evaluate_constants(const graph::Graph& graph, std::span<const int> wanted) {
  Evaluator evaluator(graph, wanted, {}, graph.symbols.hints());
  while (evaluator.step()) co_await Yield();
  co_return evaluator.finish();
}

}  // namespace kiln::reference
