// Fourier transforms, windows and the mel filter bank.
#include <cmath>

#include "onnx/ops/families.h"
#include "tensor/fourier.h"

namespace kiln::onnx::ops {
namespace {

struct Transform {
  int axis;
  Expr length;
  bool inverse;
  bool one_sided;
};

/// `x` ends in an axis of one real or two complex parts.
Tensor transformed(DType dtype, const Tensor& x, const Transform& transform) {
  Graph& graph = x.graph();
  const auto& [axis, length, inverse, one_sided] = transform;
  const int last = x.rank() - 1;
  const int64_t parts = graph.symbols.pin(x.dim(last));
  if (parts != 1 && parts != 2) fail("expected a last axis of 1 or 2, for real and imaginary parts, got ", describe(x));
  if (!graph.symbols.decide(length > 0)) fail("expected a positive length, got ", graph.symbols.hint(length));
  if (graph.symbols.decide(length > kLongestFourier))
    fail("expected a length of at most ", kLongestFourier, ", got ", graph.symbols.hint(length));
  const bool to_real = inverse && one_sided;
  const Expr half = length / 2 + 1;
  const Expr wanted = to_real ? half : length;
  const Expr inputs = graph.symbols.decide(x.dim(axis) <= wanted) ? x.dim(axis) : wanted;
  const Tensor terms =
      graph.map(widened(x.dtype()), replaced(replaced(x.shape(), axis, inputs), last, parts), [&](const Index& at) {
        // A one-sided spectrum leaves out the mirror image of each inner frequency.
        return to_real ? select(at[axis] > 0 && at[axis] * 2 < length, x(at) * 2, x(at)) : x(at);
      });
  const Tensor sums = fourier(inverse ? terms.dtype() : dtype, terms,
                              {axis, length, one_sided && !inverse ? half : length, inverse, to_real ? 1 : 2});
  if (inverse) return elementwise(dtype, sums, [&](const Expr& sum) { return sum / length; });
  if (parts == 2) return sums;
  // The first and middle bins of a real signal are real. A sum of products with 0 may give -0, whose phase is 2π away.
  return graph.map(dtype, sums.shape(), [&](const Index& at) {
    return select(eq(at[last], 1) && (eq(at[axis], 0) || eq(at[axis] * 2, length)), 0, sums(at));
  });
}

Tensor dft(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  const int64_t given = node.opset() < 20 ? node.int_attr("axis", 1) : node.has_input(2) ? int_input(node, 2) : -2;
  const int axis = resolve_axis(given, x.rank());
  require(axis < x.rank() - 1, "expected an axis other than the last, got ", given);
  const bool inverse = flag_attr(node, "inverse");
  const bool one_sided = flag_attr(node, "onesided");
  const Expr natural = inverse && one_sided ? (x.dim(axis) - 1) * 2 : x.dim(axis);
  return transformed(x.dtype(), x, {axis, node.has_input(1) ? size_input(node, 1) : natural, inverse, one_sided});
}

Tensor stft(const Node& node) {
  Tensor signal = ranked_input(node, 0, Types::Floats, 2);
  signal = signal.rank() == 2 ? unsqueeze(signal, 2) : typed_input(node, 0, Types::Floats, 3);
  const int64_t hop = int_input(node, 1);
  require(node.has_input(2) || node.has_input(3), "expected a window or a frame length, got neither");
  const Expr length = node.has_input(3) ? size_input(node, 3) : typed_input(node, 2, Types::Floats, 1).dim(0);
  const Tensor window = optional_shaped_input(node, 2, Types::Floats, {length});
  if (hop <= 0 || !node.symbols().decide(length > 0 && length <= signal.dim(1))) {
    fail("expected a positive step and a frame within ", describe(signal), ", got ", hop, " and ",
         node.symbols().hint(length));
  }
  const Shape shape{signal.dim(0), (signal.dim(1) - length) / hop + 1, length, signal.dim(2)};
  const Tensor frames = node.graph().map(widened(signal.dtype()), shape, [&](const Index& at) {
    const Expr sample = signal({at[0], at[1] * hop + at[2], at[3]});
    return window ? sample * cast(signal.type(), window({at[2]})) : sample;
  });
  return transformed(signal.dtype(), frames, {2, length, false, flag_attr(node, "onesided", true)});
}

DType output_dtype(const Node& node) {
  const DType dtype = node.dtype_attr("output_datatype", DType::Float32);
  require_type("attribute \"output_datatype\"", dtype, Types::Numbers);
  return dtype;
}

/// A sum of cosines of 0, 1, 2... turns over the window.
Tensor cosine_window(const Node& node, std::initializer_list<double> weights) {
  size_input(node, 0);
  const Shape shape = shape_input(node, 0);
  const Expr period = max(flag_attr(node, "periodic", true) ? shape[0] : shape[0] - 1, 1);
  const DType dtype = output_dtype(node);
  return node.graph().map(dtype, shape, [&](const Index& at) {
    Expr sum = 0;
    int turns = 0;
    for (const double weight : weights) {
      sum = sum +
            weight * sine_of_step(dtype == DType::Float64 ? Type::F64 : Type::F32, at[0] * turns++ % period, period, 1);
    }
    return sum;
  });
}

Tensor hann_window(const Node& node) { return cosine_window(node, {0.5, -0.5}); }
Tensor blackman_window(const Node& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }

Tensor hamming_window(const Node& node) {
  if (node.opset() < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.float_attr("alpha", 0.54F), -node.float_attr("beta", 0.46F)});
}

Tensor mel_weight_matrix(const Node& node) {
  const int64_t bands = int_input(node, 0);
  const int64_t length = int_input(node, 1);
  const int64_t rate = int_input(node, 2);
  require(bands >= 0 && bands <= (1 << 20) && length > 0 && length <= INT32_MAX && rate > 0,
          "expected positive counts of bins, samples and samples a second, got ", Ints{bands, length, rate});
  const auto mel_input = [&](int position) {
    const double hertz = float_input(node, position);
    require(hertz >= 0 && hertz <= static_cast<double>(rate), "expected an edge from 0 to ", rate, " Hz, got ", hertz);
    return std::log1p(hertz / 700);
  };
  const double low = mel_input(3);
  const double step = (mel_input(4) - low) / static_cast<double>(bands + 2);
  Ints edges;
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double hertz = 700 * std::expm1(low + step * static_cast<double>(i));
    edges.push_back(static_cast<int64_t>(static_cast<double>(length + 1) * hertz / static_cast<double>(rate)));
  }
  const Tensor table = integer_table(node.graph(), DType::Int32, edges);
  return node.graph().map(output_dtype(node), {length / 2 + 1, bands}, [&](const Index& at) {
    const Expr centre = table({at[1] + 1});
    const Expr foot = select(at[0] < centre, table({at[1]}), table({at[1] + 2}));
    const Expr slope = cast(Type::F32, at[0] - foot) / cast(Type::F32, centre - foot);
    return select(eq(centre, at[0]), 1, select(eq(centre, foot), 0, max(slope, 0)));
  });
}

constexpr Operator kOperators[] = {
    {"BlackmanWindow", op<blackman_window>},    {"DFT", op<dft>},
    {"HammingWindow", op<hamming_window>},      {"HannWindow", op<hann_window>},
    {"MelWeightMatrix", op<mel_weight_matrix>}, {"STFT", op<stft>},
};

}  // namespace

Family signal_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
