// Random values are a hash of a seed and an element's position, so they need no state and fuse like any other map.
#include "onnx/ops/math/random.h"

#include <bit>
#include <numbers>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {

Expr mix(Expr bits) {
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16);
}

Expr random_bits(const Expr& key, const Expr& position) { return mix(mix(cast(Type::U32, position) ^ key) + key); }

namespace {

/// As in ONNX Runtime, a node's own seed starts a sequence that goes on from run to run.
Expr seed_of(const Node& node) {
  Node::Draw draw = node.draw();
  if (node.has_attr("seed")) {
    draw.seed = node.op_type() == "Dropout"
                    ? cast(Type::U32, node.int_attr("seed"))
                    : cast(Type::U32, std::bit_cast<uint32_t>(static_cast<float>(node.float_attr("seed"))));
  }
  return mix(mix(mix(draw.seed) + draw.run) + draw.laps);
}

/// An F32 in [0, 1). Different streams are independent.
Expr uniform(const Node& node, const Index& at, const Shape& shape, uint32_t stream = 0) {
  const Expr key = mix(seed_of(node) + (stream + 1) * 0x9e3779b9U);
  return cast(Type::F32, random_bits(key, flatten_index(at, shape)) >> 8) * 0x1p-24;
}

/// Shaped by the attribute "shape", or like the input.
Tensor random_tensor(const Node& node, FunctionRef<Expr(const Index& at, const Shape& shape)> draw) {
  const bool is_like = node.op_type().ends_with("Like");
  const DType dtype = node.dtype_attr("dtype", is_like ? node.input(0).dtype() : DType::Float32);
  require_type("the result", dtype, Types::Floats);
  const Shape shape = is_like ? node.input(0).shape() : to_exprs(node.ints_attr("shape"));
  for (const Expr& size : shape) require(node.symbols().hint(size) >= 0, "expected no negative size, got ", shape);
  return node.graph().map(dtype, shape, [&](const Index& at) { return draw(at, shape); });
}

Tensor random_uniform(const Node& node) {
  const double low = node.float_attr("low", 0);
  return random_tensor(node, [&](const Index& at, const Shape& shape) {
    return low + (node.float_attr("high", 1) - low) * uniform(node, at, shape);
  });
}

/// The Box-Muller transform.
Tensor random_normal(const Node& node) {
  return random_tensor(node, [&](const Index& at, const Shape& shape) {
    const Expr radius = sqrt(max(-2 * log(1 - uniform(node, at, shape)), 0));
    const Expr angle = (uniform(node, at, shape, 1) - 0.5) * (2 * std::numbers::pi);
    return node.float_attr("mean", 0) + node.float_attr("scale", 1) * radius * sin(angle);
  });
}

Tensor bernoulli(const Node& node) {
  const Tensor chance = typed_input(node, 0, Types::Floats);
  const DType dtype = node.dtype_attr("dtype", chance.dtype());
  require_type("the result", dtype, Types::NumbersOrBool);
  return node.graph().map(dtype, chance.shape(), [&](const Index& at) {
    return cast(chance.type(), uniform(node, at, chance.shape())) < chance(at);
  });
}

Tensor multinomial(const Node& node) {
  const Tensor logits = typed_input(node, 0, Types::Floats, 2);
  if (!node.symbols().decide(logits.dim(1) > 0)) fail("expected at least one class, got ", describe(logits));
  const DType dtype = node.dtype_attr("dtype", DType::Int32);
  require_type("the result", dtype, Types::Indices);
  const Tensor peak = reduce(Reducer::Max, logits, {1});
  const Tensor cumulative = node.graph().scan(Reducer::Sum, peak.dtype(), logits.shape(), 1, [&](const Index& at) {
    return exp(logits(at) - broadcast_at(peak, at));
  });
  const Shape shape{logits.dim(0), positive_attr(node, "sample_size", 1)};
  const Expr last = logits.dim(1) - 1;
  const auto is_passed = [&](const Index& at, const Index& step) {
    return cumulative({at[0], step[0]}) <= cast(logits.type(), uniform(node, at, shape)) * cumulative({at[0], last});
  };
  return retyped(node.graph().reduce(Reducer::Sum, DType::Int32, shape, {last}, is_passed), dtype);
}

Tensors dropout(const Node& node) {
  const Tensor x = node.input(0);
  const DType mask_dtype = node.opset() < 10 ? x.dtype() : DType::Bool;
  const bool trains = node.has_input(2) ? float_input(node, 2) != 0 : !flag_attr(node, "is_test", true);
  if (!trains) return {x, filled(node.graph(), mask_dtype, x.shape(), 1)};
  typed_input(node, 0, Types::Floats);
  const double ratio = node.has_input(1) ? float_input(node, 1) : node.float_attr("ratio", 0.5);
  require(ratio >= 0 && ratio < 1, "expected a ratio from 0 to below 1, got ", ratio);
  const Tensor mask =
      node.graph().map(mask_dtype, x.shape(), [&](const Index& at) { return uniform(node, at, x.shape()) >= ratio; });
  return {elementwise(x.dtype(), {mask, x},
                      [&](const Exprs& v) { return select(cast(Type::Bool, v[0]), v[1] * (1 / (1 - ratio)), 0); }),
          mask};
}

constexpr std::string_view kOwnValues =
    "The values differ from other runtimes'. A `seed` starts a sequence that goes on from run to run.";

constexpr Operator kOperators[] = {
    {"Bernoulli", op<bernoulli>, kOwnValues},
    {"Dropout", op<dropout>},
    {"Multinomial", op<multinomial>, kOwnValues},
    {"RandomNormal", op<random_normal>, kOwnValues},
    {"RandomNormalLike", op<random_normal>, kOwnValues},
    {"RandomUniform", op<random_uniform>, kOwnValues},
    {"RandomUniformLike", op<random_uniform>, kOwnValues},
};

}  // namespace

Family random_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
