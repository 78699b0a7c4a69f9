#include "onnx/trace/entry.h"

#include <algorithm>

#include "ir/expr/rewrite.h"
#include "onnx/ops/folding.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kMaxShapeLength = 16;

bool is_symbol_sized(int64_t value) {
  return value >= -kSymbolRange.max && value <= kSymbolRange.max && std::abs(value) >= kSymbolRange.min;
}

bool has_bit(uint32_t bits, int position) { return position < 32 && ((bits >> position) & 1) != 0; }

Expr expr_of(const Term& term) {
  return term.symbol < 0 ? Expr(term.factor) : symbol(term.symbol) * term.factor + term.offset;
}

/// Shapes, loop counters and conditions from an earlier segment are taken by value without being asked for.
bool is_shape_like(const LiveTensor& tensor) {
  const int64_t count = count_of(tensor.dims);
  if (!tensor.known_from_shapes || tensor.dynamic_axes != 0 || count > kMaxShapeLength) return false;
  if (tensor.dtype == DType::Bool) return count == 1;
  if (tensor.dtype != DType::Int64 && tensor.dtype != DType::Int32) return false;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t value = read_element(tensor.dtype, tensor.host.get(), i).integer;
    if (value < -kSymbolRange.max || value > kSymbolRange.max) return false;
  }
  return true;
}

}  // namespace

Value Entry::enter(int value) {
  const LiveValue& live = frame_.values[value];
  ValuePattern pattern{.value = value, .kind = live.kind};
  Tensors tensors;
  for (int item = 0; item < std::ssize(live.tensors); ++item) {
    tensors.push_back(enter_tensor({value, item}, pattern.tensors.emplace_back()));
  }
  boundary_.patterns.push_back(std::move(pattern));
  if (live.kind == ValueKind::Sequence) return {.sequence = std::move(tensors)};
  return tensors.empty() ? Value{} : Value{tensors[0]};
}

Tensor Entry::enter_tensor(Place place, TensorPattern& pattern) {
  const LiveTensor& live = frame_[place];
  pattern.dtype = live.dtype;
  const bool is_empty = count_of(live.dims) == 0;
  if (!is_empty && (assumptions_.by_value.contains({place.value, place.item}) || is_shape_like(live))) {
    return enter_by_value(place, pattern);
  }
  Shape shape;
  for (int axis = 0; axis < std::ssize(live.dims); ++axis) {
    Term& dim = pattern.dims.emplace_back(live.dims[axis]);
    if (has_bit(live.dynamic_axes, axis))
      dim = term_for({place.value, place.item, axis}, dim.factor, has_bit(live.counted_axes, axis));
    shape.push_back(expr_of(dim));
  }
  if (constant_size(shape) == 0) return graph_.constant(live.dtype, shape, {});
  const Tensor input = graph_.input(live.dtype, shape);
  inputs_[input.id()] = {place, boundary_.patterns.size()};
  return input;
}

Tensor Entry::enter_by_value(Place place, TensorPattern& pattern) {
  const LiveTensor& live = frame_[place];
  const Shape shape(live.dims.begin(), live.dims.end());
  for (const int64_t dim : live.dims) pattern.dims.push_back({dim});
  const int64_t count = count_of(live.dims);
  Bytes bytes(live.host.get(), live.host.get() + byte_size(live.dtype, count));
  const bool is_changing_real =
      live.dtype == DType::Float32 &&
      assumptions_.first_reals.try_emplace({place.value, place.item}, bytes).first->second != bytes;
  if (!(is_signed_integer(live.dtype) || is_changing_real) || count > kMaxKnownElements) {
    pattern.data = TensorPattern::Data::Bytes;
    pattern.bytes = std::move(bytes);
    return graph_.constant(live.dtype, shape, Blob(pattern.bytes));
  }
  pattern.data = TensorPattern::Data::Terms;
  Exprs elements;
  for (int i = 0; i < count; ++i) {
    if (is_changing_real) {
      elements.push_back(enter_real(live, i, pattern));
      continue;
    }
    const Term term = term_for({place.value, place.item, -1 - i}, read_element(live.dtype, live.host.get(), i).integer,
                               has_bit(live.counted_elements, i));
    pattern.elements.push_back(term);
    elements.push_back(cast(compute_type(live.dtype), expr_of(term)));
  }
  return from_elements(graph_, live.dtype, shape, elements);
}

// A symbol holds fewer than 32 bits, so each half has one.
Expr Entry::enter_real(const LiveTensor& live, int element, TensorPattern& pattern) {
  const auto half = [&](int position) {
    const int64_t bits = read_element(DType::Uint16, live.host.get(), position).integer;
    pattern.elements.push_back({1, graph_.symbols.add(bits + kSymbolRange.min)->id, -kSymbolRange.min});
    return cast(Type::U32, expr_of(pattern.elements.back()));
  };
  const Expr low = half(2 * element);
  return bitcast(Type::F32, half(2 * element + 1) * 0x10000U + low);
}

Term Entry::term_for(Assumptions::Number number, int64_t value, bool is_counted) {
  is_counted = is_counted && assumptions_.widens_counts && value >= 0;
  const int64_t offset = is_counted || assumptions_.growing.contains(number) ? -kSymbolRange.min : 0;
  while (assumptions_.same_as.contains(number)) number = assumptions_.same_as[number];
  if (!is_symbol_sized(value - offset) || assumptions_.pinned.contains(number)) return {value};
  const auto [known, is_new] = symbols_.try_emplace(number);
  if (is_counted) value = std::max(value, kSymbolRange.min);
  if (is_new) known->second = graph_.symbols.add(std::abs(value - offset))->id;
  if (is_counted) counted_symbols_.push_back(known->second);
  return {value < 0 ? -1 : 1, known->second, offset};
}

void Entry::take_by_value(int input) {
  const Place place = place_of(input);
  assumptions_.by_value.insert({place.value, place.item});
}

void Entry::expect_off_host(int input) {
  const Input& entered = inputs_.at(input);
  boundary_.patterns[entered.pattern].tensors[entered.place.item].data = TensorPattern::Data::NotOnHost;
}

uint32_t Entry::counted_among(const Exprs& sizes) const {
  uint32_t bits = 0;
  for (size_t i = 0; i < std::min<size_t>(sizes.size(), 32) && !counted_symbols_.empty(); ++i) {
    visit({&sizes[i], 1}, [&](const Expr& part) {
      if (part.op() == Op::Symbol && std::ranges::count(counted_symbols_, part->id) > 0) bits |= 1U << i;
    });
  }
  return bits;
}

bool Entry::learn_from_guards() {
  std::vector<Assumptions::Number> numbers(graph_.symbols.hints().size());
  for (const auto& [number, id] : symbols_) numbers[id] = number;
  bool learned = false;
  for (const auto& [number, id] : symbols_) {
    const Expr resolved = graph_.symbols.resolved(id);
    if (resolved == symbol(id)) continue;
    learned = true;
    if (resolved.is_constant()) {
      assumptions_.pinned.insert(number);
    } else {
      assumptions_.same_as[number] = numbers[resolved->id];
    }
  }
  return learned;
}

}  // namespace kiln::onnx
