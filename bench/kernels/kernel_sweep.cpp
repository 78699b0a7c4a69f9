// Prints, as JSON, the shaders of typical layers under many schedules. kernel_sweep.js times them.
//   kernel_sweep [layers|attention|matrices]
#include <array>
#include <cmath>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "backend/wgsl/shader.h"
#include "base/text.h"
#include "compile/compile.h"
#include "compile/passes.h"
#include "compile/schedule/split_reduction.h"
#include "compile/schedule/tiles.h"
#include "ir/expr/evaluate.h"
#include "sweep_problems.h"

namespace {

using namespace kiln;
using namespace kiln::bench;
using nlohmann::json;

std::vector<Tile> gemv_tiles() {
  std::vector<Tile> all;
  for (const int depth : {1, 2, 4}) {
    for (const int across : {1, 2, 4, 8, 16, 32}) {
      for (const int threads : {64, 128, 256}) all.push_back({1, 1, 1, across, threads / across, depth});
    }
  }
  return all;
}

std::vector<Tile> gemm_tiles() {
  std::vector<Tile> all;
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

std::vector<Tile> matrix_tiles(const Matrices& matrices) {
  std::vector<Tile> all;
  for (const int depth : {8, 16}) {
    for (const auto [subgroups, high, wide] :
         {std::array{4, 2, 2}, {4, 4, 2}, {4, 2, 4}, {4, 4, 4}, {8, 4, 2}, {8, 2, 2}, {8, 4, 4}}) {
      // The widest tile's deeper form does not fit workgroup memory.
      if (subgroups * wide * depth > 256) continue;
      all.push_back(compile::tile_on(matrices, {subgroups, high, wide, depth}));
    }
  }
  return all;
}

class Sweep {
 public:
  explicit Sweep(const Target& target) : target_(target) {}

  template <class Problem>
  void add(const Problem& problem) {
    graph::Graph graph;
    define(graph, problem);
    compile::Compilation compilation{graph, target_};
    compile::run_passes(compilation, "assign_buffers").get();
    const plan::Plan plain = compilation.plan;
    compile::schedule_kernels(compilation);
    const plan::Plan chosen = compilation.plan;
    json variants = json::array({variant("chosen", chosen)});
    const auto attempt = [&](const std::string& name, int splits, Schedule schedule) {
      plan::Plan plan = plain;
      schedule(plan.kernels[0]);
      if (splits > 1) plan.kernels.push_back(compile::split_reduction(compilation, plan, plan.kernels[0], splits));
      variants.push_back(variant(cat(name, " /", splits), plan));
    };
    const std::string name = vary(problem, compilation, chosen.kernels[0].tile, plain.kernels[0], attempt);
    layers_.push_back({{"name", name}, {"variants", variants}});
  }

  json result() const { return {{"sources", sources_}, {"layers", layers_}}; }

 private:
  using Schedule = FunctionRef<void(plan::Kernel&)>;
  using Attempt = FunctionRef<void(const std::string& name, int splits, Schedule)>;

  static void try_tile(const Tile& t, int splits, Attempt attempt) {
    const std::vector<int> numbers{t.rows, t.columns, t.threads_down, t.threads_across, t.slices, t.depth};
    attempt(cat("tile ", numbers, t.is_unrolled ? " unrolled" : ""), splits,
            [&](plan::Kernel& kernel) { kernel.tile = t; });
  }

  // Each of these two tries the schedules that suit a problem, and returns its name.
  static std::string vary(const Heads& heads, const compile::Compilation& /*compilation*/, const Tile& chosen,
                          const plan::Kernel& /*plain*/, Attempt attempt) {
    std::vector<Tile> tiles{chosen};
    if (chosen.matrices.side == 0) tiles = {{4, 1, 8, 16, 1, 4}, {4, 1, 8, 16, 1, 8}};
    if (heads.size > 128) tiles = {{4, 8, 8, 16, 1, 4}, {4, 4, 8, 16, 1, 4}, {4, 4, 8, 16, 1, 8}, {4, 2, 8, 16, 1, 8}};
    for (const Tile& tile : tiles) {
      for (const int splits : {1, 2, 3, 4, 6, 8}) {
        if (splits == 1 || (splits * 64 <= heads.keys && heads.count * heads.queries < 20000))
          try_tile(tile, splits, attempt);
      }
    }
    return cat(heads.dtype, " attention", std::vector{heads.count, heads.queries, heads.keys, heads.size});
  }

  static std::string vary(const Layer& layer, const compile::Compilation& compilation, const Tile& chosen,
                          const plan::Kernel& plain, Attempt attempt) {
    if (layer.outputs > 0) {
      const compile::ProductSize size = compile::product_size(compilation, plain);
      for (const Tile& t : chosen.matrices.side > 0 ? matrix_tiles(chosen.matrices)
                           : size.rows == 1         ? gemv_tiles()
                                                    : gemm_tiles()) {
        const double height = t.rows * t.threads_down;
        const double groups = std::ceil(size.rows / height) * std::ceil(size.columns / (t.columns * t.threads_across));
        const double work = size.rows * size.columns * size.depth;
        if (work > 2e8 && height < 64) continue;
        for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16, 24}) {
          if (splits > 1 && (groups * splits > 1100 || splits * t.slices * t.depth * 2 > size.depth)) continue;
          try_tile(t, splits, attempt);
          Tile unrolled = t;
          unrolled.is_unrolled = true;
          if (work > 2e8) try_tile(unrolled, splits, attempt);
        }
      }
    } else if (layer.filter > 0) {
      for (const int taps : {5, 25}) {
        for (const int outputs : {1, 2, 4, 8}) {
          for (const int threads : {64, 256}) {
            attempt(cat("taps ", taps, " outputs ", outputs, " threads ", threads), 1,
                    [&](plan::Kernel& kernel) { kernel.mapping = {threads, 1, 4, outputs, taps}; });
          }
        }
      }
    } else {
      for (const int lanes : {8, 16, 32, 64, 128, 256}) {
        for (const int splits : {1, 4, 8, 16, 32, 64}) {
          attempt(cat("lanes ", lanes), splits, [&](plan::Kernel& kernel) { kernel.mapping = {256, lanes, 4}; });
        }
      }
    }
    return cat(layer.dtype, std::vector{layer.height, layer.width, layer.inputs, layer.outputs, layer.filter});
  }

  json variant(const std::string& name, const plan::Plan& plan) {
    json kernels;
    for (const plan::Kernel& kernel : plan.kernels) {
      const backend::CompiledKernel shader = wgsl::generate(plan, {&kernel, 1});
      const auto [place, is_new] = source_ids_.try_emplace(shader.code, sources_.size());
      if (is_new) sources_.push_back(shader.code);
      json words;
      for (const Expr& word : shader.uniforms) {
        words.push_back(evaluate(bitcast(Type::U32, word), {}).integer);
      }
      json bindings;
      for (const backend::Binding& binding : shader.bindings) {
        bindings.push_back({binding.buffer, evaluate(plan.buffers[binding.buffer].bytes, {}).integer});
      }
      const backend::Grid grid = backend::grid_of(evaluate(shader.workgroups, {}).integer);
      kernels.push_back(
          {{"source", place->second}, {"words", words}, {"bindings", bindings}, {"grid", {grid.x, grid.y}}});
    }
    return {{"name", name}, {"kernels", kernels}};
  }

  Target target_;
  std::map<std::string, size_t> source_ids_;
  json sources_;
  json layers_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::string_view set = argc > 1 ? argv[1] : "layers";
    // Those of NVIDIA's cards.
    Sweep sweep({.max_workgroup_bytes = 48 << 10, .matrices = set == "matrices" ? Matrices{16, 32} : Matrices{}});
    if (set != "attention") {
      for (const Layer& layer : set == "matrices" ? kHalfLayers : kLayers) sweep.add(layer);
    }
    for (const Heads& heads : kHeads) {
      if (set == "attention" || (set == "matrices" && heads.dtype == DType::Float16)) sweep.add(heads);
    }
    std::cout << sweep.result() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
