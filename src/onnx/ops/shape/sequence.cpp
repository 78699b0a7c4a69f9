// Sequences and optionals. They exist only while the graph is built: each tensor in one is a tensor of its own.
#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

const Tensors& sequence_input(const Node& node) {
  require(node.input_count() > 0 && node.value(0).sequence, "input 0: expected a sequence, got a tensor or nothing");
  return *node.value(0).sequence;
}

/// `last` is the largest position allowed, and the default.
int64_t position_input(const Node& node, int input, int64_t last) {
  const int64_t length = std::ssize(sequence_input(node));
  const int64_t position = node.has_input(input) ? int_input(node, input) : last;
  require(position >= -length && position <= last, "expected a position within a sequence of ", length, ", got ",
          position);
  return position < 0 ? position + length : position;
}

Value sequence_empty(const Node&) { return {{}, Tensors{}}; }

Value sequence_construct(const Node& node) {
  for (int i = 0; i < node.input_count(); ++i) input_like(node, i, node.input(0));
  return {{}, node.inputs()};
}

Value sequence_insert(const Node& node) {
  Tensors items = sequence_input(node);
  const Tensor item = items.empty() ? node.input(1) : input_like(node, 1, items[0]);
  items.insert(items.begin() + position_input(node, 2, std::ssize(items)), item);
  return {{}, items};
}

Value sequence_erase(const Node& node) {
  Tensors items = sequence_input(node);
  items.erase(items.begin() + position_input(node, 1, std::ssize(items) - 1));
  return {{}, items};
}

Tensor sequence_at(const Node& node) {
  const Tensors& items = sequence_input(node);
  return items[position_input(node, 1, std::ssize(items) - 1)];
}

Tensor sequence_length(const Node& node) { return filled(node.graph(), DType::Int64, {}, sequence_input(node).size()); }

Tensor concat_from_stack(const Node& node, const Tensor& items) {
  const bool adds_axis = flag_attr(node, "new_axis");
  const int axis = axis_attr(node, items.rank() - (adds_axis ? 0 : 1), {});
  const Tensor stacked = move_first_axis(items, axis);
  if (adds_axis) return stacked;
  return reshape(stacked, replaced(tail(items.shape(), 1), axis, items.dim(0) * items.dim(axis + 1)));
}

Tensor concat_from_sequence(const Node& node) {
  const Tensors& items = sequence_input(node);
  if (const Tensor stacked = node.value(0).tensor) return concat_from_stack(node, stacked);
  require(!items.empty(), "expected a sequence with tensors, got an empty one");
  if (flag_attr(node, "new_axis")) return stack(items, axis_attr(node, items[0].rank() + 1, {}));
  return concatenate(items, axis_attr(node, items[0].rank(), {}));
}

Value split_to_sequence(const Node& node) {
  const Tensor x = node.input(0);
  const int axis = axis_attr(node, x.rank(), 0);
  if (node.has_input(1) && node.input(1).rank() > 0) return {{}, split(x, axis, shape_input(node, 1))};
  const int64_t length = node.has_input(1) ? int_input(node, 1) : 1;
  require(length > 0 && length <= INT32_MAX, "expected a positive length for the parts, got ", length);
  const bool drops_axis = !node.has_input(1) && !flag_attr(node, "keepdims", true);
  Tensors items;
  for (int64_t i = 0, count = node.symbols().pin(ceil_div(x.dim(axis), length)); i < count; ++i) {
    const Expr size = i + 1 < count ? length : x.dim(axis) - i * length;
    items.push_back(drops_axis ? take(x, axis, i) : slice(x, axis, i * length, size));
  }
  return {{}, items};
}

bool holds_something(const Node& node) {
  return node.input_count() > 0 && (node.value(0).tensor || node.value(0).sequence);
}

Value optional(const Node& node) { return holds_something(node) ? node.value(0) : Value{}; }
Tensor optional_has_element(const Node& node) { return filled(node.graph(), DType::Bool, {}, holds_something(node)); }

Value optional_get_element(const Node& node) {
  require(holds_something(node), "expected an optional with an element, got an empty one");
  return node.value(0);
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", op<concat_from_sequence>},
    {"Optional", op<optional>},
    {"OptionalGetElement", op<optional_get_element>},
    {"OptionalHasElement", op<optional_has_element>},
    {"SequenceAt", op<sequence_at>},
    {"SequenceConstruct", op<sequence_construct>},
    {"SequenceEmpty", op<sequence_empty>},
    {"SequenceErase", op<sequence_erase>},
    {"SequenceInsert", op<sequence_insert>},
    {"SequenceLength", op<sequence_length>},
    {"SplitToSequence", op<split_to_sequence>},
};

}  // namespace

Family sequence_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
