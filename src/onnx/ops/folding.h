#pragma once

#include <unordered_map>

#include "ir/graph/graph.h"

namespace kiln::onnx {

/// The most elements that shape arithmetic is followed for.
constexpr int64_t kMaxKnownElements = 64;

/// Follows a graph as it is built, and knows which small tensors are made of constants and symbols alone.
class Folder {
 public:
  struct Facts {
    bool variable = false;  // it depends on an input, or is random
    bool random = false;
    bool looped = false;    // it depends on the step of a loop
    bool symbolic = false;  // it depends on a symbol
    bool float64 = false;   // its own definition has float64 values that differ from element to element
    double work = 0;        // the steps on the costliest path from a leaf, at the first run's sizes

    bool is_fixed() const { return !variable && !symbolic; }
  };

  explicit Folder(graph::Graph& graph) : graph_(graph) {}

  /// Whatever uses this symbol is random.
  void set_seed(const Expr& symbol) { seed_ = symbol; }
  Facts facts(int id);
  /// In the compute type, where the tensor is small and they are cheap to know.
  std::optional<Exprs> elements(int id);
  /// The same tensor, defined without its operands where its elements are known and that is simpler.
  graph::Tensor folded(const graph::Tensor& tensor);
  /// The data of a tensor whose facts are fixed.
  Blob data_of(int id);

 private:
  void catch_up();
  Facts facts_of(const graph::Definition& definition) const;
  std::optional<Exprs> known(int id);
  std::optional<Exprs> derive(const graph::Definition& definition);
  /// Undefined where an operand's elements are not known.
  Expr value_at(const Expr& body, const graph::Index& point);

  graph::Graph& graph_;
  Expr seed_;
  std::vector<Facts> facts_;
  std::unordered_map<int, Exprs> elements_;
};

/// The number of elements, where that is a constant.
std::optional<int64_t> constant_size(const graph::Shape& shape);

Exprs elements_of(DType dtype, const std::byte* data, int64_t count);
Bytes bytes_of(DType dtype, const Exprs& elements, std::span<const int64_t> symbols);

/// A Constant, or where there are symbols among the elements, a Map that selects among them.
graph::Tensor from_elements(graph::Graph& graph, DType dtype, const graph::Shape& shape, const Exprs& elements);

/// The tensors that `roots` are computed from, themselves included, in order. Only those that `enters` are looked into.
std::vector<int> cone_of(const graph::Graph& graph, std::vector<int> roots, FunctionRef<bool(int id)> enters);

}  // namespace kiln::onnx
