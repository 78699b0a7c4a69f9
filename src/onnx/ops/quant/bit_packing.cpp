// Pack and Unpack: small codes as a stream of bits along one axis.
#include <bit>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

/// A group of codes is one number in base `radix`, and takes `width` bits of the stream.
struct Stream {
  Stream(const Node& node, DType word) : word_bits(bits_of(word)) {
    require(word == DType::Uint8 || word == DType::Uint32, "expected words of uint8 or uint32, got ", word);
    require(node.has_attr("bits") != node.has_attr("radix"), "expected either the attribute \"bits\" or \"radix\"");
    if (node.has_attr("bits")) {
      const int64_t bits = positive_attr(node, "bits");
      require(bits <= 8, "attribute \"bits\": expected 1 to 8, got ", bits);
      radix = int64_t{1} << bits;
    } else {
      radix = node.int_attr("radix");
      group = positive_attr(node, "group_size");
      require(radix >= 2 && radix <= 256, "attribute \"radix\": expected 2 to 256, got ", radix);
    }
    Ints values;
    int64_t power = 1;
    for (int64_t digit = 0; digit < group; ++digit, power *= radix) {
      require(power <= INT64_MAX / radix, "expected groups that fit int64, got ", group, " digits of base ", radix);
      values.push_back(power);
    }
    width = std::bit_width(static_cast<uint64_t>(power - 1));
    powers = integer_table(node.graph(), width > 32 ? DType::Uint64 : DType::Uint32, values);
  }

  Expr groups_for(const Expr& codes) const { return ceil_div(codes, group); }
  Expr words_for(const Expr& codes) const { return ceil_div(groups_for(codes) * width, word_bits); }

  /// Moves bits up by `distance`, or down where that is negative.
  Expr shifted(const Expr& bits, const Expr& distance) const {
    const Expr wide = cast(powers.type(), bits);
    return select(distance < 0, wide >> max(-distance, 0), wide << max(distance, 0));
  }

  int word_bits;
  int64_t radix = 0;
  int64_t group = 1;
  int width = 0;
  Tensor powers;
};

Tensor pack(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Bytes, 1);
  require(x.dtype() == DType::Uint8, "input 0: expected uint8, got ", x.dtype());
  const int axis = axis_attr(node, x.rank(), -1);
  const DType word = node.dtype_attr("output_type", DType::Uint8);
  const Stream stream(node, word);
  const Expr& count = x.dim(axis);
  const DType wide = stream.powers.dtype();
  const Tensor numbers = node.graph().reduce(
      Reducer::Sum, wide, replaced(x.shape(), axis, stream.groups_for(count)), {stream.group},
      [&](const Index& at, const Index& step) {
        const Expr code = at[axis] * stream.group + step[0];
        return select(code < count, cast(compute_type(wide), x(replaced(at, axis, code))) * stream.powers(step), 0);
      });
  // The groups that reach into a word share no bits, so they add.
  const auto piece = [&](const Index& at, const Index& step) {
    const Expr start = at[axis] * stream.word_bits;
    const Expr group = start / stream.width + step[0];
    return select(group < numbers.dim(axis),
                  stream.shifted(numbers(replaced(at, axis, group)), group * stream.width - start), 0);
  };
  const Shape shape = replaced(x.shape(), axis, stream.words_for(count));
  return retyped(node.graph().reduce(Reducer::Sum, wide, shape, {stream.word_bits / stream.width + 2}, piece), word);
}

Tensor unpack(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Integers, 1);
  const int axis = axis_attr(node, x.rank(), -1);
  const Stream stream(node, x.dtype());
  const Expr count = size_input(node, 1);
  require(node.symbols().decide(count >= 0), "expected a count of 0 or more, got ", node.symbols().hint(count));
  shaped_input(node, 0, Types::Any, replaced(x.shape(), axis, stream.words_for(count)));
  return node.graph().map(DType::Uint8, replaced(x.shape(), axis, count), [&](const Index& at) {
    const Expr start = at[axis] / stream.group * stream.width;
    const int words = stream.word_bits % stream.width == 0 ? 1 : (stream.width - 2) / stream.word_bits + 2;
    const Type type = stream.powers.type();
    Expr bits = cast(type, 0);
    for (int i = 0; i < words; ++i) {
      // The bits of a word past the end would be masked off.
      const Expr word = x(replaced(at, axis, min(start / stream.word_bits + i, x.dim(axis) - 1)));
      bits = bits | stream.shifted(word, i * stream.word_bits - start % stream.word_bits);
    }
    const Expr number = bits & constant(type, {.integer = INT64_MAX >> (63 - stream.width)});
    return stream.group == 1 ? number : number / stream.powers({at[axis] % stream.group}) % stream.radix;
  });
}

constexpr Operator kOperators[] = {{"Pack", op<pack>}, {"Unpack", op<unpack>}};

}  // namespace

Family bit_packing_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
