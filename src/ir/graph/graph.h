#pragma once

#include <deque>

#include "base/blob.h"
#include "base/function_ref.h"
#include "device/profiles.h"
#include "ir/expr/symbols.h"

namespace kiln::graph {

using Shape = Exprs;
using Index = Exprs;

enum class Kind : uint8_t {
  Input,
  Constant,
  Map,        // body[0] at each index
  Reduce,     // body[0] combined over `extents`
  Contract,   // the sum of body[0] * body[1] over `extents`: every convolution and matrix product
  Concat,     // `operands` joined along `axis`
  Scan,       // body[0] combined inclusively along `axis`
  Scatter,    // operands[0], with body[0] written at the index body[1...] for each point of `extents`
  Sort,       // along the last axis, the first of the positions below extents[0] in the order of body[0]
  Suppress,   // greedy selection in that order; body holds score, candidate and conflict: see Graph::suppress
  Attention,  // made only by the compiler, from the contractions and the softmax that it stands for
  // A loop; see ir/graph/repeat.h. In each, body[0] is the step.
  LoopBuffer,  // slices along axis 0 that the steps write and read. The first starts as operands[0], if there is one
  Repeat,      // has no elements. Each step writes operands[2i + 1] to the slice body[i + 1] of the buffer operands[2i]
  LoopOutput,  // the buffer operands[0], once the Repeat operands[1] has ended
};

/// How one tensor is computed. In `body`, Var i is axis i and Var rank + j runs over extents[j]; a Load's id is that
/// of an earlier tensor.
struct Definition {
  Kind kind = Kind::Map;
  DType dtype = DType::Float32;
  Shape shape;
  Exprs body;
  Shape extents;
  std::vector<int> operands;
  std::optional<Reducer> reducer;  // a Scatter without one overwrites
  int axis = 0;
  bool descending = false;
  /// Of a Contract: whether the model lets its left factor be quantised to bytes, in blocks along the sum.
  bool allows_bytes = false;
  /// Of a Map that dequantises a cache, while it is traced: the codes and the scales. See tensor/byte_cache.h.
  std::optional<std::pair<int, int>> byte_cache;
  Blob data;        // of a Constant, dense and row-major
  int origin = -1;  // into Graph::origins
};

/// The model's node, input or weight that a tensor came from.
struct Origin {
  std::string op_type;
  std::string name;
};

class Graph;

/// A handle to a tensor of a graph. A default one is absent, like an optional input that was left out.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Graph& graph, int id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const { return *graph_; }
  int id() const { return id_; }
  const Definition& definition() const;
  DType dtype() const { return definition().dtype; }
  Type type() const { return compute_type(dtype()); }
  const Shape& shape() const { return definition().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the end.
  const Expr& dim(int axis) const;
  Expr size() const { return product(shape()); }

  /// The element at `index`, in the compute type. An element of a small constant folds to its value.
  Expr operator()(const Index& index) const;

 private:
  Graph* graph_ = nullptr;
  int id_ = -1;
};

using ElementFn = FunctionRef<Expr(const Index& index)>;
using TermFn = FunctionRef<Expr(const Index& index, const Index& step)>;

/// Tensors in the order they were defined, and the builder of the primitives. A body is cast to the compute type of
/// the tensor's dtype, and small integers wrap. Float16 is only a storage format: a body rounds only by narrow().
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Tensor input(DType dtype, Shape shape);
  Tensor constant(DType dtype, Shape shape, Blob data);
  Tensor map(DType dtype, Shape shape, ElementFn element);
  Tensor reduce(Reducer reducer, DType dtype, Shape shape, Shape extents, TermFn term);
  /// `left` is the data and `right` the weights, if either is. Put channels last in `extents`.
  Tensor contract(DType dtype, Shape shape, Shape extents, TermFn left, TermFn right);
  /// The parts agree in type and in every other axis.
  Tensor concat(const std::vector<Tensor>& parts, int axis);
  Tensor scan(Reducer reducer, DType dtype, Shape shape, int axis, ElementFn element);
  /// Updates whose target is out of range are dropped. Without a reducer, any one of several updates to a place wins.
  Tensor scatter(const Tensor& base, Shape extents, FunctionRef<Index(const Index& step)> target, ElementFn value,
                 std::optional<Reducer> reducer = std::nullopt);
  /// Int32 positions along the last axis: all, or the first `count`. The order is stable, and NaN counts as the largest
  /// value.
  Tensor sort(const Tensor& keys, bool descending, const Expr& count = {});
  /// Going along the last axis from the best real score down, keeps each candidate that conflicts with none kept before
  /// it, up to `limit` in a row, which is at most its length. `conflict` gets an index and, as step[0], the position of
  /// the kept one; put the cheap parts of a conjunction first. A row of the result, in Int32, has their count and then
  /// their positions in that order. What follows is unspecified, and leaves a kernel room for a flag for each position.
  Tensor suppress(const Tensor& scores, ElementFn candidate, TermFn conflict, const Expr& limit);

  /// Appends a definition as it is, under the current origin unless it has one.
  Tensor add(Definition definition);
  int size() const { return static_cast<int>(definitions_.size()); }
  const Definition& operator[](int id) const { return definitions_[id]; }
  Definition& operator[](int id) { return definitions_[id]; }
  Tensor tensor(int id) { return {*this, id}; }

  /// Tensors defined from now on come from this.
  void begin_origin(Origin origin) { origins.push_back(std::move(origin)); }

  /// For operators that have several forms.
  const DeviceProfile* profile = &default_profile();
  Symbols symbols;
  /// Whether a RepeatBuilder is at work.
  bool is_in_loop = false;
  std::vector<Origin> origins;
  std::vector<int> inputs;
  std::vector<int> outputs;

 private:
  std::deque<Definition> definitions_;  // references stay valid as it grows
};

/// Vars `first`, `first + 1`... over these extents.
Index vars_over(const Shape& extents, int first = 0);

/// The ids of the tensors that a definition reads, each once.
std::vector<int> operands_of(const Definition& definition);

/// The meaning of a Contract as a Reduce, or of a Concat as a Map. Any other definition is returned as it is.
Definition expand(const Graph& graph, const Definition& definition);

inline bool is_part_of_loop(Kind kind) { return kind >= Kind::LoopBuffer; }

/// The loop at each of whose steps a tensor is computed, if any, given the same for its operands.
Counter loop_of(const Graph& graph, int id, const std::vector<int>& operands, FunctionRef<Counter(int id)> of_operand);

/// A tensor's definition on one line.
std::string describe(const Graph& graph, int id);

}  // namespace kiln::graph
