#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "compile/compile.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"
#include "reference/reference.h"
#include "support/model_writer.h"
#include "tensor/products.h"

namespace kiln::testing {

/// Builds a graph in the tensor algebra, and takes it up to one pass. The verifier runs after each.
class PassTest : public ::testing::Test {
 protected:
  using Kind = graph::Kind;
  using Tensor = graph::Tensor;

  PassTest() { target().options.verify_passes = true; }

  Target& target() { return compilation.target; }
  /// The profile that the passes will use, for the test to change.
  DeviceProfile& profile() { return profile_; }
  const plan::Plan& plan() const { return compilation.plan; }

  Tensor input(const graph::Shape& shape) {
    const Tensor x = graph.input(DType::Float32, shape);
    inputs_.push_back(seeded(shape));
    return x;
  }
  Tensor weight(const graph::Shape& shape) { return graph.constant(DType::Float32, shape, Blob(seeded(shape))); }
  static Tensor mapped(const Tensor& x, graph::UnaryFn function) { return graph::elementwise(x.dtype(), x, function); }
  static Tensor combined(Op op, const Tensor& a, const Tensor& b) {
    return graph::elementwise(a.dtype(), {a, b}, [&](const Exprs& values) { return binary(op, values[0], values[1]); });
  }
  static Tensor times(const Tensor& a, const Tensor& b) { return matmul(a.dtype(), a, b); }
  static Tensor softmax(const Tensor& x) {
    const graph::Axes last{x.rank() - 1};
    const Tensor powers = graph::elementwise(x.dtype(), {x, reduce(Reducer::Max, x, last)},
                                             [](const Exprs& values) { return exp(values[0] - values[1]); });
    return combined(Op::Div, powers, reduce(Reducer::Sum, powers, last));
  }

  void run_to(std::string_view pass, const graph::Tensors& outputs) {
    for (const Tensor& output : outputs) graph.outputs.push_back(output.id());
    target().profile = &profile_;
    compile::run_passes(compilation, pass).get();
  }

  /// As run_to, for a pass over the graph whose float32 outputs must stay what the reference evaluator finds.
  void rewrite_to(std::string_view pass, const graph::Tensors& outputs) {
    for (const Tensor& output : outputs) graph.outputs.push_back(output.id());
    const std::vector<float> before = values();
    run_to(pass, {});
    const std::vector<float> after = values();
    ASSERT_EQ(after.size(), before.size());
    for (size_t i = 0; i < before.size(); ++i) ASSERT_NEAR(after[i], before[i], 1e-4) << "at " << i;
  }

  /// The tensors of a kind that the outputs need.
  std::vector<int> live(Kind kind) {
    std::vector<int> ids = compile::UseAnalysis(compilation).order;
    std::erase_if(ids, [&](int id) { return graph[id].kind != kind; });
    return ids;
  }
  std::vector<std::string_view> kernel_kinds() const {
    std::vector<std::string_view> kinds(plan().kernels.size());
    std::ranges::transform(plan().kernels, kinds.begin(), plan::kind_of);
    return kinds;
  }

  graph::Graph graph;
  compile::Compilation compilation{graph};

 private:
  Bytes seeded(const graph::Shape& shape) {
    std::vector<float> numbers(graph.symbols.hint(product(shape)));
    for (float& number : numbers) number = std::uniform_real_distribution<float>(-1, 1)(random_);
    return bytes_from(numbers);
  }

  // The evaluator needs each tensor after its operands, which passes do not keep to.
  std::vector<float> values() {
    graph::Graph sorted;
    std::vector<int> ids(graph.size());
    for (const int id : graph.inputs) ids[id] = sorted.input(graph[id].dtype, graph[id].shape).id();
    for (const int id : compile::UseAnalysis(compilation).order) {
      if (graph[id].kind == Kind::Input) continue;
      graph::Definition tensor = graph[id];
      for (int& operand : tensor.operands) operand = ids[operand];
      for (Expr& part : tensor.body)
        part = replace_loads(part, [&](const Expr& read) { return load(ids[read->id], read->dtype, read->args); });
      ids[id] = sorted.add(std::move(tensor)).id();
    }
    for (const int id : graph.outputs) sorted.outputs.push_back(ids[id]);
    std::vector<const std::byte*> inputs(inputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), [](const Bytes& bytes) { return bytes.data(); });
    std::vector<float> all;
    for (const Bytes& result : reference::evaluate(sorted, sorted.outputs, inputs, graph.symbols.hints())) {
      std::ranges::copy(values_in<float>(result.data(), result.size() / sizeof(float)), std::back_inserter(all));
    }
    return all;
  }

  DeviceProfile profile_;
  std::vector<Bytes> inputs_;
  std::mt19937 random_{1};
};

using Kinds = std::vector<std::string_view>;

}  // namespace kiln::testing
