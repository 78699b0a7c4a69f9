// Prints, as JSON, the shaders of typical layers under many schedules. kernel_sweep.js times them.
//   kernel_sweep [layers|attention|matrices]
#include <array>
#include <cmath>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "compile/passes.h"
#include "compile/schedule.h"
#include "expr/evaluate.h"
#include "graph/tensor_attention.h"
#include "graph/tensor_products.h"
#include "wgsl/shader.h"

namespace {

using namespace kiln;
using graph::Index;
using nlohmann::json;

// A channels-last convolution, or with no filter a global pool. Depthwise where `outputs` is 0.
struct Layer {
  int height;
  int width;
  int inputs;
  int outputs;
  int filter = 1;
  DType dtype = DType::Float32;
};

constexpr DType kHalf = DType::Float16;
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

struct Heads {
  int count;
  int queries;
  int keys;
  int size;
  DType dtype = DType::Float32;
};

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

std::vector<plan::Tile> gemv_tiles() {
  std::vector<plan::Tile> all;
  for (const int depth : {1, 2, 4}) {
    for (const int across : {1, 2, 4, 8, 16, 32}) {
      for (const int threads : {64, 128, 256}) all.push_back({1, 1, 1, across, threads / across, depth});
    }
  }
  return all;
}

std::vector<plan::Tile> gemm_tiles() {
  std::vector<plan::Tile> all;
  using Shape = std::array<int, 5>;
  for (const int depth : {1, 2, 4, 8}) {
    for (const Shape s :
         {Shape{8, 2, 16, 16, 1}, {8, 2, 16, 8, 1}, {8, 2, 8, 16, 1},  {8, 2, 8, 8, 1},  {8, 2, 8, 8, 2},
          {8, 1, 16, 16, 1},      {8, 1, 8, 16, 1}, {4, 2, 16, 16, 1}, {4, 2, 16, 8, 1}, {4, 2, 16, 8, 2},
          {4, 2, 8, 8, 4},        {4, 2, 8, 4, 8},  {4, 1, 16, 16, 1}, {4, 1, 16, 8, 1}, {4, 1, 16, 8, 2},
          {4, 1, 8, 16, 2},       {4, 1, 8, 8, 2},  {4, 1, 8, 8, 4},   {4, 1, 32, 8, 1}, {8, 1, 16, 8, 1},
          {4, 1, 32, 4, 1},       {8, 1, 32, 4, 1}, {4, 1, 4, 8, 8},   {2, 1, 8, 8, 4}}) {
      const int span = depth * s[4];
      const int staged_vectors = span * (s[0] * s[2] + 4 * s[1] * s[3]);
      if (span >= 2 && staged_vectors <= 1024) all.push_back({s[0], s[1], s[2], s[3], s[4], depth});
    }
  }
  return all;
}

std::vector<plan::Tile> matrix_tiles(const plan::Matrices& matrices) {
  std::vector<plan::Tile> all;
  for (const int depth : {8, 16}) {
    for (const auto [subgroups, high, wide] :
         {std::array{4, 2, 2}, {4, 4, 2}, {4, 2, 4}, {4, 4, 4}, {8, 4, 2}, {8, 2, 2}}) {
      all.push_back(compile::matrix_tile(matrices, subgroups, high, wide, depth));
    }
  }
  return all;
}

class Sweep {
 public:
  explicit Sweep(const plan::Target& target) : target_(target) {}

  template <class Problem>
  void add(const Problem& problem) {
    graph::Graph graph;
    define(graph, problem);
    compile::Unit unit{graph, target_};
    const plan::Plan plain = compile::lower(unit);
    plan::Plan chosen = plain;
    compile::schedule_kernels(unit, chosen);
    json variants = json::array({variant("chosen", chosen)});
    const auto attempt = [&](const std::string& name, int splits, Schedule schedule) {
      plan::Plan plan = plain;
      schedule(plan.kernels[0]);
      if (splits > 1) plan.kernels.push_back(compile::split_reduction(unit, plan, plan.kernels[0], splits));
      variants.push_back(variant(cat(name, " /", splits), plan));
    };
    const std::string name = vary(problem, unit, chosen.kernels[0].tile, plain.kernels[0], attempt);
    layers_.push_back({{"name", name}, {"variants", variants}});
  }

  json result() const { return {{"sources", sources_}, {"layers", layers_}}; }

 private:
  using Schedule = FunctionRef<void(plan::Kernel&)>;
  using Attempt = FunctionRef<void(const std::string& name, int splits, Schedule)>;

  static void try_tile(const plan::Tile& t, int splits, Attempt attempt) {
    const std::vector<int> numbers{t.rows, t.columns, t.threads_down, t.threads_across, t.slices, t.depth};
    attempt(cat("tile ", numbers), splits, [&](plan::Kernel& kernel) { kernel.tile = t; });
  }

  // Each of these two tries the schedules that suit a problem, and returns its name.
  static std::string vary(const Heads& heads, const compile::Unit& /*unit*/, const plan::Tile& chosen,
                          const plan::Kernel& /*plain*/, Attempt attempt) {
    std::vector<plan::Tile> tiles{chosen};
    if (chosen.matrices.side == 0)
      tiles = {{2, 1, 8, 16, 1, 8}, {4, 1, 8, 16, 1, 4}, {4, 1, 8, 16, 1, 8}, {8, 1, 8, 16, 1, 8}};
    if (heads.size > 128) tiles = {{4, 8, 8, 16, 1, 4}, {4, 4, 8, 16, 1, 4}, {4, 4, 8, 16, 1, 8}, {4, 2, 8, 16, 1, 8}};
    for (const plan::Tile& tile : tiles) {
      for (const int splits : {1, 2, 3, 4, 6, 8}) {
        if (splits == 1 || (splits * 64 <= heads.keys && heads.count * heads.queries < 20000))
          try_tile(tile, splits, attempt);
      }
    }
    return cat(heads.dtype, " attention", std::vector{heads.count, heads.queries, heads.keys, heads.size});
  }

  static std::string vary(const Layer& layer, const compile::Unit& unit, const plan::Tile& chosen,
                          const plan::Kernel& plain, Attempt attempt) {
    if (layer.outputs > 0) {
      const compile::ProductSize size = compile::product_size(unit, plain);
      for (const plan::Tile& t : chosen.matrices.side > 0 ? matrix_tiles(chosen.matrices)
                                 : size.rows == 1         ? gemv_tiles()
                                                          : gemm_tiles()) {
        const double height = t.rows * t.threads_down;
        const double groups = std::ceil(size.rows / height) * std::ceil(size.columns / (t.columns * t.threads_across));
        const double work = size.rows * size.columns * size.depth;
        if (work > 2e8 && height < 64) continue;
        for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16, 24}) {
          if (splits > 1 && (groups * splits > 1100 || splits * t.slices * t.depth * 2 > size.depth)) continue;
          try_tile(t, splits, attempt);
        }
      }
    } else if (layer.filter > 0) {
      for (const int taps : {5, 25}) {
        for (const int outputs : {1, 2, 4, 8}) {
          for (const int threads : {64, 256}) {
            attempt(cat("taps ", taps, " outputs ", outputs, " threads ", threads), 1,
                    [&](plan::Kernel& kernel) { kernel.spread = {threads, 1, 4, outputs, taps}; });
          }
        }
      }
    } else {
      for (const int lanes : {8, 16, 32, 64, 128, 256}) {
        for (const int splits : {1, 4, 8, 16, 32, 64}) {
          attempt(cat("lanes ", lanes), splits, [&](plan::Kernel& kernel) { kernel.spread = {256, lanes, 4}; });
        }
      }
    }
    return cat(layer.dtype, std::vector{layer.height, layer.width, layer.inputs, layer.outputs, layer.filter});
  }

  json variant(const std::string& name, const plan::Plan& plan) {
    json kernels;
    for (const plan::Kernel& kernel : plan.kernels) {
      const wgsl::Shader shader = wgsl::generate(plan, kernel);
      const auto [place, is_new] = source_ids_.try_emplace(shader.source, sources_.size());
      if (is_new) sources_.push_back(shader.source);
      json words;
      for (const Expr& word : shader.uniforms) {
        words.push_back(evaluate(bitcast(Type::U32, word), {}).integer);
      }
      json bindings;
      for (const wgsl::Binding& binding : shader.bindings) {
        bindings.push_back({binding.buffer, evaluate(plan.buffers[binding.buffer].bytes, {}).integer});
      }
      const wgsl::Grid grid = wgsl::grid_of(evaluate(shader.workgroups, {}).integer);
      kernels.push_back(
          {{"source", place->second}, {"words", words}, {"bindings", bindings}, {"grid", {grid.x, grid.y}}});
    }
    return {{"name", name}, {"kernels", kernels}};
  }

  plan::Target target_;
  std::map<std::string, size_t> source_ids_;
  json sources_;
  json layers_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::string_view set = argc > 1 ? argv[1] : "layers";
    // Those of NVIDIA's cards.
    Sweep sweep(
        {.max_workgroup_bytes = 48 << 10, .matrices = set == "matrices" ? plan::Matrices{16, 32} : plan::Matrices{}});
    if (set != "attention") {
      for (const Layer& layer : set == "matrices" ? kHalfLayers : kLayers) sweep.add(layer);
    }
    for (const Heads& heads : kHeads) {
      if (set == "attention" || (set == "matrices" && heads.dtype == kHalf)) sweep.add(heads);
    }
    std::cout << sweep.result() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
