// What ONNX had on trial until opset 10. Converters from Core ML and Caffe wrote these.
#include <algorithm>

#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"

namespace kiln::onnx::ops {
namespace {

Tensor scale(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  return elementwise(x.dtype(), x, [&](const Expr& value) { return value * node.float_attr("scale", 1); });
}

Tensor image_scaler(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 4);
  const std::vector<double> biases = node.floats_attr("bias");
  if (!node.symbols().equal(x.dim(1), biases.size())) {
    fail("expected a bias for each channel of ", describe(x), ", got ", biases.size());
  }
  const Tensor bias = real_table(node.graph(), widened(x.dtype()), biases);
  return node.graph().map(x.dtype(), x.shape(),
                          [&](const Index& at) { return x(at) * node.float_attr("scale", 1) + bias({at[1]}); });
}

/// The borders are left, top, right and bottom. "scale" is a height and a width, in place of the last two.
Tensor crop(const Node& node) {
  Tensor x = typed_input(node, 0, Types::Any, 4);
  const Ints borders = node.ints_attr("border");
  const Ints sizes = node.ints_attr("scale", Ints{});
  require(borders.size() == 4 && (sizes.empty() || sizes.size() == 2),
          "expected four borders and no or two sizes, got ", borders, " and ", sizes);
  const auto bounded = [](int64_t value) { return std::clamp<int64_t>(value, -1, INT32_MAX); };
  for (const int axis : {2, 3}) {
    const int64_t start = bounded(borders[3 - axis]);
    const Expr length = sizes.empty() ? x.dim(axis) - start - bounded(borders[5 - axis]) : bounded(sizes[axis - 2]);
    if (start < 0 || !node.symbols().decide(length >= 0 && start + length <= x.dim(axis))) {
      fail("expected a crop within ", describe(node.input(0)), ", got the borders ", borders, " and the sizes ", sizes);
    }
    x = slice(x, axis, start, length);
  }
  return x;
}

constexpr Operator kOperators[] = {
    {"Affine", op<activate>},
    {"Crop", op<crop>},
    {"ImageScaler", op<image_scaler>},
    {"ParametricSoftplus", op<activate>},
    {"Scale", op<scale>},
    {"ScaledTanh", op<activate>},
};

}  // namespace

Family experimental_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
