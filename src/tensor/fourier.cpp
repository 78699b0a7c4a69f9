// A short transform is one matrix product. A long one is a few with small matrices, and maps between them.
#include "tensor/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "device/profile.h"

namespace kiln::graph {
namespace {

/// An element of the matrix that rotates by a step of the circle, from one part of a complex number to another.
Expr rotation(Type type, const Expr& step, const Expr& period, bool inverse, const Expr& from, const Expr& to) {
  return sine_of_step(type, inverse ? step : -step, period, 1 + from - to);
}

/// a · b % period, for factors below the period.
Expr product_modulo(Symbols& symbols, const Expr& a, const Expr& b, const Expr& period) {
  const Type wide = symbols.decide(period <= 46340) ? Type::Index : Type::I64;
  return cast(Type::Index, cast(wide, a) * b % period);
}

/// An element of `x` times a complex factor, which is given as what it makes of each part.
Expr multiplied(const Tensor& x, Index at, FunctionRef<Expr(int part)> factor) {
  at.back() = 0;
  const Expr of_real = x(at) * factor(0);
  at.back() = 1;
  return x.dim(-1).is(1) ? of_real : of_real + x(at) * factor(1);
}

Shape result_shape(const Tensor& x, const Fourier& transform) {
  return replaced(replaced(x.shape(), transform.axis, transform.outputs), x.rank() - 1, transform.parts);
}

/// In a stage the matrix is on the left, so that the data's other digits, which are contiguous, are the columns.
Tensor by_matrix(DType dtype, const Tensor& x, const Fourier& transform, bool is_stage) {
  Graph& graph = x.graph();
  const int axis = transform.axis;
  const int last = x.rank() - 1;
  const int parts = transform.parts;
  // Both parts of a result lie along one axis, so that the product reads `x` once.
  const Shape sizes{transform.outputs * parts, x.dim(last), x.dim(axis)};
  const auto turn = [&](const Index& at) {
    const Expr step = product_modulo(graph.symbols, at[0] / parts, at[2], transform.length);
    return rotation(x.type(), step, transform.length, transform.inverse, at[1], at[0] % parts);
  };
  const Tensor matrix = is_stage ? graph.map(widened(x.dtype()), sizes, turn) : Tensor();
  const auto data = [&](const Index& at, const Index& step) {
    return x(inserted(replaced(at, axis, step[1]), last, step[0]));
  };
  const auto weight = [&](const Index& at, const Index& step) {
    const Index place = inserted(step, 0, at[axis]);
    return is_stage ? matrix(place) : turn(place);
  };
  const Shape shape = replaced(head(x.shape(), last), axis, sizes[0]);
  const Tensor sums = is_stage ? graph.contract(dtype, shape, tail(sizes, 1), weight, data)
                               : graph.contract(dtype, shape, tail(sizes, 1), data, weight);
  return graph.map(dtype, result_shape(x, transform),
                   [&](const Index& at) { return sums(replaced(head(at, last), axis, at[axis] * parts + at[last])); });
}

/// Cooley and Tukey's method: a stage for each radix, and one for what they leave of the length.
Tensor by_stages(DType dtype, const Tensor& x, const Fourier& transform, std::span<const int64_t> radices) {
  if (radices.empty()) return by_matrix(dtype, x, transform, true);
  const int axis = transform.axis;
  const Expr radix = radices[0];
  const Expr rest = transform.length / radix;
  Graph& graph = x.graph();
  const DType wide = widened(x.dtype());
  const Tensor digits = graph.map(wide, inserted(replaced(x.shape(), axis, rest), axis, radix), [&](const Index& at) {
    const Index source = replaced(removed(at, axis), axis, at[axis] * rest + at[axis + 1]);
    return transform.length == x.dim(axis) ? x(source) : select(source[axis] < x.dim(axis), x(source), 0);
  });
  const Tensor sums = by_matrix(wide, digits, {axis, radix, radix, transform.inverse}, true);
  const Tensor twiddled = graph.map(wide, sums.shape(), [&](const Index& at) {
    return multiplied(sums, at, [&](int part) {
      return rotation(x.type(), at[axis] * at[axis + 1], transform.length, transform.inverse, part, at.back());
    });
  });
  const Fourier next{axis + 1, rest, ceil_div(transform.outputs, radix), transform.inverse, transform.parts};
  return moved(by_stages(dtype, twiddled, next, radices.subspan(1)), result_shape(x, transform),
               [&](const Index& at) { return inserted(replaced(at, axis, at[axis] / radix), axis, at[axis] % radix); });
}

/// Bluestein's method: since 2jk = j² + k² - (k - j)², a transform is a convolution with a chirp, which may be padded
/// to a length that has stages. The last radix is a size like any other, so a plan serves a wide range of lengths.
Tensor by_convolution(DType dtype, const Tensor& x, const Fourier& transform) {
  Graph& graph = x.graph();
  const int axis = transform.axis;
  const int64_t radix = graph.profile->fourier.radix;
  const Expr needed = x.dim(axis) + transform.outputs - 1;
  Ints radices;
  int64_t unit = 1;
  for (; graph.symbols.decide(needed > unit * graph.profile->fourier.largest_radix); unit *= radix) {
    radices.push_back(radix);
  }
  const Expr padded = ceil_div(needed, unit) * unit;
  const DType wide = widened(x.dtype());
  const Expr period = transform.length * 2;
  const auto chirp = [&](const Expr& position, bool inverse, const Expr& from, const Expr& to) {
    return rotation(x.type(), product_modulo(graph.symbols, position, position, period), period, inverse, from, to);
  };
  const auto chirped = [&](DType result, const Shape& shape, const Tensor& source) {
    return graph.map(result, shape, [&](const Index& at) {
      return multiplied(source, at, [&](int part) { return chirp(at[axis], transform.inverse, part, at.back()); });
    });
  };
  const Tensor filter = graph.map(wide, {padded, 2}, [&](const Index& at) {
    const Expr lag = select(at[0] < transform.outputs, at[0], min(padded - at[0], transform.length));
    return chirp(lag, !transform.inverse, 0, at[1]) / padded;
  });
  const Tensor response = by_stages(wide, filter, {0, padded, padded}, radices);
  const Tensor spectrum =
      by_stages(wide, chirped(wide, replaced(x.shape(), x.rank() - 1, 2), x), {axis, padded, padded}, radices);
  const Tensor filtered = graph.map(wide, spectrum.shape(), [&](const Index& at) {
    return multiplied(spectrum, at, [&](int part) {
      return part == 0 ? response({at[axis], at.back()}) : response({at[axis], 1 - at.back()}) * (at.back() * 2 - 1);
    });
  });
  return chirped(dtype, result_shape(x, transform),
                 by_stages(wide, filtered, {axis, padded, transform.outputs, true}, radices));
}

/// The divisor nearest to what would give stages of one size, or 1.
int64_t radix_of(int64_t length, const DeviceProfile::Fourier& tuning) {
  const double bits = std::log(static_cast<double>(length));
  const double even = bits / std::ceil(bits / std::log(static_cast<double>(tuning.largest_radix)));
  int64_t best = 1;
  const auto distance = [&](int64_t radix) { return std::abs(std::log(static_cast<double>(radix)) - even); };
  for (int64_t radix = 2; radix <= tuning.largest_radix; ++radix) {
    if (length % radix == 0 && distance(radix) < distance(best)) best = radix;
  }
  return best;
}

}  // namespace

Expr sine_of_step(Type type, const Expr& step, const Expr& period, const Expr& quarters) {
  // Mirroring at the crests is cheaper than a remainder.
  Expr folded = step * 4 + quarters * period;
  folded = min(folded, period * 2 - folded);
  folded = max(folded, period * -2 - folded);
  return sin(cast(type, min(folded, period * 2 - folded)) / period * (std::numbers::pi / 2));
}

Tensor fourier(DType dtype, const Tensor& x, const Fourier& transform) {
  const DeviceProfile::Fourier& tuning = x.graph().profile->fourier;
  if (const std::optional<int64_t> length = transform.length.integer(); length > tuning.longest_matrix) {
    Ints radices;
    for (int64_t rest = *length;;) {
      const int64_t radix = rest <= tuning.largest_radix ? rest : radix_of(rest, tuning);
      if (radix == 1) break;
      // Powers of two go first, since each result is found by dividing by all radices but the last.
      radices.insert(std::has_single_bit(static_cast<uint64_t>(radix)) ? radices.begin() : radices.end(), radix);
      rest /= radix;
      if (rest == 1) return by_stages(dtype, x, transform, std::span(radices).first(radices.size() - 1));
    }
  }
  const bool is_short = x.graph().symbols.decide(transform.length <= tuning.longest_unfactored_matrix);
  return is_short ? by_matrix(dtype, x, transform, false) : by_convolution(dtype, x, transform);
}

}  // namespace kiln::graph
