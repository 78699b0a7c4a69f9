#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// A product's sizes. Columns and depth count vectors of four. An attention's depth is its head size.
struct ProductSize {
  double batch = 1;
  double rows = 1;
  double columns = 1;
  double depth = 1;
};

ProductSize product_size(const Compilation& compilation, const plan::Kernel& kernel);

struct Tiling {
  Tile tile;
  int splits = 1;
};

/// For a Gemm, a Gemv or an Attention.
Tiling choose_tiling(const Compilation& compilation, const plan::Kernel& kernel);

Tile tile_on(const Matrices& matrices, const MatrixTile& shape);

}  // namespace kiln::compile
