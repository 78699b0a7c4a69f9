#pragma once

#include <vector>

#include "ir/graph/graph.h"

// The layers that the kernel sweep times.
namespace kiln::bench {

/// A channels-last convolution, or with no filter a global pool. Depthwise where `outputs` is 0.
struct Layer {
  int height;
  int width;
  int inputs;
  int outputs;
  int filter = 1;
  DType dtype = DType::Float32;
};

struct Heads {
  int count;
  int queries;
  int keys;
  int size;
  DType dtype = DType::Float32;
};

extern const std::vector<Layer> kLayers;
/// Those for subgroup matrices.
extern const std::vector<Layer> kHalfLayers;
extern const std::vector<Heads> kHeads;

void define(graph::Graph& graph, const Layer& layer);
void define(graph::Graph& graph, const Heads& heads);

}  // namespace kiln::bench
