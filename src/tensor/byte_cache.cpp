#include "tensor/byte_cache.h"

namespace kiln::graph {

Tensor dequantised(const ByteCache& cache, DType dtype) {
  const Tensor result =
      elementwise(dtype, {cache.codes, cache.scales}, [](const Exprs& v) { return cast(Type::F32, v[0]) * v[1]; });
  result.graph()[result.id()].byte_cache = {cache.codes.id(), cache.scales.id()};
  return result;
}

ByteCache quantised(const Tensor& x) {
  constexpr double kLargestCode = 127;
  constexpr double kLeastScale = 1e-30;
  Graph& graph = x.graph();
  if (const auto ids = x.definition().byte_cache) return {graph.tensor(ids->first), graph.tensor(ids->second)};
  const Tensor peaks =
      reduce(Reducer::Max, DType::Float32, x, {x.rank() - 1}, true, [&](const Index& at) { return abs(x(at)); });
  const Tensor scales =
      elementwise(DType::Float32, peaks, [](const Expr& peak) { return max(peak * (1 / kLargestCode), kLeastScale); });
  return {elementwise(DType::Int8, {x, scales}, [](const Exprs& v) { return round(v[0] / v[1]); }), scales};
}

Tensor appended(const Tensor& past, const Tensor& fresh, int axis) {
  const ByteCache old = quantised(past);
  const ByteCache added = quantised(fresh);
  return dequantised({concatenate({old.codes, added.codes}, axis), concatenate({old.scales, added.scales}, axis)},
                     past.dtype());
}

}  // namespace kiln::graph
