#include "sweep_problems.h"

#include "tensor/attention.h"
#include "tensor/products.h"

namespace kiln::bench {
namespace {

using graph::Index;

constexpr DType kHalf = DType::Float16;

// A prompt against 4-bit weights, in the order that the compiler packs them.
void define_quantised(graph::Graph& graph, const Layer& layer) {
  const graph::Tensor x = graph.input(kHalf, {layer.height, layer.inputs});
  const graph::Tensor w = graph.input(DType::Uint4, {layer.inputs / 8, layer.outputs / 4, 8, 4});
  const graph::Tensor scales = graph.input(kHalf, {layer.inputs / 32, layer.outputs});
  const auto row = [&](const Index& i, const Index& s) { return x({i[0], s[0]}); };
  const auto weight = [&](const Index& i, const Index& s) {
    return cast(Type::F32, cast(Type::I32, w({s[0] / 8, i[1] / 4, s[0] % 8, i[1] % 4})) - 8) *
           scales({s[0] / 32, i[1]});
  };
  graph.outputs = {graph.contract(kHalf, {layer.height, layer.outputs}, {layer.inputs}, row, weight).id()};
}

}  // namespace

const std::vector<Layer> kLayers{// Matrix products, from one row up.
                                 {1, 1, 384, 384},
                                 {1, 1, 384, 1536},
                                 {1, 1, 2048, 512},
                                 {1, 1, 1824, 76},
                                 {1, 1, 76, 1824},
                                 {1, 1, 512, 32128},
                                 {1, 1, 4096, 4096},
                                 {8, 1, 768, 768},
                                 {8, 8, 96, 96},
                                 {100, 1, 256, 256},
                                 {100, 1, 2048, 256},
                                 {8, 8, 1536, 384},
                                 {197, 1, 768, 768},
                                 {197, 1, 768, 3072},
                                 {197, 1, 3072, 768},
                                 {384, 1, 768, 768},
                                 {384, 1, 768, 3072},
                                 {384, 1, 3072, 768},
                                 {1500, 1, 384, 384},
                                 {1500, 1, 384, 1536},
                                 {1500, 1, 1536, 384},
                                 {2048, 1, 2048, 2048},
                                 {64, 64, 768, 3072, 1, kHalf},
                                 {64, 128, 320, 320, 1, kHalf},
                                 {512, 1, 2048, 2048, 1, DType::Uint4},
                                 {512, 1, 2048, 16384, 1, DType::Uint4},
                                 {512, 1, 8192, 2048, 1, DType::Uint4},
                                 // Pointwise convolutions.
                                 {15, 15, 1824, 304},
                                 {15, 15, 304, 1824},
                                 {17, 17, 1024, 192},
                                 {29, 29, 1056, 176},
                                 {29, 29, 176, 1056},
                                 {18, 32, 200, 80},
                                 {35, 35, 384, 96},
                                 {57, 57, 384, 64},
                                 {57, 57, 64, 384},
                                 {64, 64, 24, 24},
                                 {50, 38, 256, 256},
                                 {114, 114, 240, 40},
                                 {114, 114, 40, 240},
                                 {228, 228, 24, 144},
                                 {400, 304, 16, 32},
                                 {200, 200, 64, 256},
                                 // Dense convolutions.
                                 {8, 8, 384, 256, 3},
                                 {17, 17, 192, 224, 3},
                                 {35, 35, 96, 96, 3},
                                 {36, 64, 172, 80, 3},
                                 {25, 25, 512, 512, 3},
                                 {50, 50, 256, 256, 3},
                                 {73, 73, 64, 96, 3},
                                 {72, 128, 40, 20, 3},
                                 {147, 147, 32, 64, 3},
                                 {228, 228, 4, 48, 3},
                                 {144, 256, 60, 32, 3, kHalf},
                                 {288, 512, 36, 16, 3, kHalf},
                                 {8, 16, 1280, 1280, 3, kHalf},
                                 {32, 64, 640, 640, 3, kHalf},
                                 {256, 256, 128, 128, 3},
                                 // Depthwise convolutions.
                                 {16, 16, 64, 0, 3},
                                 {15, 15, 1824, 0, 5},
                                 {29, 29, 768, 0, 3},
                                 {29, 29, 1056, 0, 5},
                                 {36, 64, 120, 0, 5},
                                 {57, 57, 384, 0, 5},
                                 {114, 114, 240, 0, 3},
                                 {400, 304, 16, 0, 3},
                                 {25, 19, 512, 0, 5},
                                 // Global pools.
                                 {15, 15, 1824, 0, 0},
                                 {29, 29, 1056, 0, 0},
                                 {36, 64, 120, 0, 0},
                                 {57, 57, 384, 0, 0},
                                 {114, 114, 240, 0, 0},
                                 {228, 228, 48, 0, 0}};

const std::vector<Layer> kHalfLayers{
    {2048, 1, 2048, 2048, 1, kHalf}, {512, 1, 2048, 2048, 1, kHalf}, {512, 1, 8192, 2048, 1, kHalf},
    {512, 1, 2048, 8192, 1, kHalf},  {64, 64, 768, 3072, 1, kHalf},  {64, 128, 320, 320, 1, kHalf},
    {128, 1, 1280, 1280, 1, kHalf},  {18, 32, 672, 112, 1, kHalf},   {144, 256, 60, 32, 3, kHalf},
    {8, 16, 1280, 1280, 3, kHalf},   {16, 32, 1280, 1280, 3, kHalf}, {32, 64, 640, 640, 3, kHalf},
    {256, 256, 256, 256, 3, kHalf}};

const std::vector<Heads> kHeads{{12, 197, 197, 64},         {12, 384, 384, 64},        {8, 625, 625, 32},
                                {6, 1500, 1500, 64},        {1, 4096, 4096, 512},      {32, 512, 512, 64, kHalf},
                                {300, 196, 196, 64, kHalf}, {10, 4096, 77, 64, kHalf}, {10, 4096, 4096, 64, kHalf}};

void define(graph::Graph& graph, const Heads& heads) {
  graph.begin_origin({"Attention", ""});
  const graph::Tensor query = graph.input(heads.dtype, {heads.count, heads.queries, heads.size});
  const graph::Tensor key = graph.input(heads.dtype, {heads.count, heads.keys, heads.size});
  const graph::Tensor value = graph.input(heads.dtype, {heads.count, heads.keys, heads.size});
  const graph::Tensor scores = graph.contract(
      heads.dtype, {heads.count, heads.queries, heads.keys}, {heads.size},
      [&](const Index& i, const Index& s) { return query({i[0], i[1], s[0]}); },
      [&](const Index& i, const Index& s) { return key({i[0], i[2], s[0]}); });
  graph.outputs = {matmul(heads.dtype, softmax(heads.dtype, scores, {2}), value).id()};
}

void define(graph::Graph& graph, const Layer& layer) {
  graph.begin_origin({"Layer", ""});
  if (layer.dtype == DType::Uint4) return define_quantised(graph, layer);
  const graph::Tensor x = graph.input(layer.dtype, {layer.height, layer.width, layer.inputs});
  if (layer.filter == 0) {
    const auto pixel = [&](const Index& i, const Index& s) { return x({s[0], s[1], i[0]}); };
    graph.outputs = {graph.reduce(Reducer::Sum, layer.dtype, {layer.inputs}, {layer.height, layer.width}, pixel).id()};
    return;
  }
  const int terms = layer.outputs == 0 ? 1 : layer.inputs;
  const int outputs = layer.outputs == 0 ? layer.inputs : layer.outputs;
  const graph::Tensor w = graph.input(layer.dtype, {layer.filter, layer.filter, terms, outputs});
  const auto padded = [&](const Index& i, const Index& s) {
    const Expr row = i[0] + s[0] - layer.filter / 2;
    const Expr column = i[1] + s[1] - layer.filter / 2;
    const Expr inside = row >= 0 && row < layer.height && column >= 0 && column < layer.width;
    return select(inside, x({row, column, layer.outputs == 0 ? i[2] : s[2]}), 0);
  };
  const auto weight = [&](const Index& i, const Index& s) { return w({s[0], s[1], s[2], i[2]}); };
  const graph::Shape shape{layer.height, layer.width, outputs};
  graph.outputs = {graph.contract(layer.dtype, shape, {layer.filter, layer.filter, terms}, padded, weight).id()};
}

}  // namespace kiln::bench
