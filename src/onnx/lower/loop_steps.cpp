#include "onnx/lower/loop_steps.h"

namespace kiln::onnx::loop_steps {
namespace {

int axis_within(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "expected a scan axis within rank ", rank, ", got ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Exprs with(Exprs list, int position, const Expr& entry) {
  list.insert(list.begin() + position, entry);
  return list;
}

Exprs without(Exprs list, int position) {
  list.erase(list.begin() + position);
  return list;
}

Tensor length_tensor(const Node& node, const Expr& length) {
  return node.graph().map(DType::Int64, {}, [&](const Index&) { return length; });
}

Expr count_input(const Node& node, int position) {
  const Exprs elements = node.input_dims(position);
  require(elements.size() == 1, "expected one length, got ", elements.size());
  return elements[0];
}

const Tensors& sequence_input(const Node& node, int position) {
  const std::optional<Tensors>& sequence = node.value(position).sequence;
  if (!sequence) fail("expected a sequence as input ", position);
  return *sequence;
}

}  // namespace

Outputs increment(const Node& node) {
  const Tensor counter = node.input(0);
  return node.graph().map(DType::Int64, counter.shape(), [&](const Index& index) { return counter(index) + 1; });
}

Outputs common_extent(const Node& node) {
  const Ints axes = node.ints_attr("axes");
  Expr extent;
  for (int i = 0; i < node.input_count(); ++i) {
    const Tensor tensor = node.input(i);
    const Expr own = tensor.dim(axis_within(axes[i], tensor.rank()));
    if (i == 0) extent = own;
    require(node.symbols().equal(extent, own), "expected scan inputs of one length, got ", node.symbols().hint(extent),
            " and ", node.symbols().hint(own));
  }
  return length_tensor(node, extent);
}

Outputs take_slice(const Node& node) {
  const Tensor tensor = node.input(0);
  const int axis = axis_within(node.int_attr("axis"), tensor.rank());
  const Expr counter = count_input(node, 1);
  const Expr length = count_input(node, 2);
  require(node.symbols().decide(length <= tensor.dim(axis)), "expected a length of at most ",
          node.symbols().hint(tensor.dim(axis)), ", got ", node.symbols().hint(length));
  const Expr position = node.int_attr("reverse") != 0 ? length - 1 - counter : counter;
  return node.graph().map(tensor.dtype(), without(tensor.shape(), axis),
                          [&](const Index& index) { return tensor(with(index, axis, position)); });
}

Outputs stack_slice(const Node& node) {
  const Tensor tensor = node.input(1);
  const int axis = axis_within(node.int_attr("axis"), tensor.rank() + 1);
  const Tensor stack = node.optional_input(0);
  Shape shape = with(tensor.shape(), axis, 1);
  if (stack) {
    bool same = stack.dtype() == tensor.dtype() && stack.rank() == tensor.rank() + 1;
    for (int i = 0; same && i < stack.rank(); ++i) same = i == axis || node.symbols().equal(stack.dim(i), shape[i]);
    require(same, "a scan output changes its type or shape from one iteration to the next");
    shape = with(without(stack.shape(), axis), axis, 1);
  }
  const Tensor slice =
      node.graph().map(tensor.dtype(), shape, [&](const Index& index) { return tensor(without(index, axis)); });
  if (!stack) return slice;

  // An unrolled loop gives one Concat, not a chain of them.
  Tensors parts{stack};
  if (const graph::Definition& earlier = stack.definition();
      earlier.kind == graph::Kind::Concat && earlier.axis == axis) {
    parts.clear();
    for (const int operand : earlier.operands) parts.push_back(node.graph().tensor(operand));
  }
  parts.insert(node.int_attr("reverse") != 0 ? parts.begin() : parts.end(), slice);
  return node.graph().concat(parts, axis);
}

Outputs finish_stack(const Node& node) {
  if (node.has_input(0)) return node.input(0);
  const Ints dims = node.ints_attr("shape");
  const int axis = dims.empty() ? 0 : axis_within(node.int_attr("axis"), static_cast<int>(dims.size()) + 1);
  return node.graph().constant(node.dtype_attr("dtype"), with({dims.begin(), dims.end()}, axis, 0), {});
}

Outputs pad_stack(const Node& node) {
  const Tensor stack = node.input(0);
  const Expr length = count_input(node, 1);
  if (stack.dim(0) == length) return stack;
  return node.graph().map(stack.dtype(), with(without(stack.shape(), 0), 0, length), [&](const Index& index) {
    const Expr zero = cast(stack.type(), 0);
    return stack.dim(0).is(0) ? zero : select(index[0] < stack.dim(0), stack(index), zero);
  });
}

Outputs begin_sequence_map(const Node& node) {
  const size_t length = sequence_input(node, 0).size();
  for (int i = 1; i < node.input_count(); ++i) {
    const std::optional<Tensors>& other = node.value(i).sequence;
    if (other)
      require(other->size() == length, "expected sequences of one length, got ", length, " and ", other->size());
  }
  Outputs outputs(length_tensor(node, length));
  outputs.values.push_back({.sequence = Tensors{}});
  return outputs;
}

Outputs take_item(const Node& node) {
  if (!node.value(0).sequence) return node.input(0);
  return sequence_input(node, 0).at(node.input_ints(1)[0]);
}

Outputs append_item(const Node& node) {
  Tensors sequence = sequence_input(node, 0);
  sequence.push_back(node.input(1));
  return Value{.sequence = std::move(sequence)};
}

}  // namespace kiln::onnx::loop_steps
