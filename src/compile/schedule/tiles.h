#pragma once

#include "device/target.h"
#include "ir/plan/kernel.h"

namespace kiln::compile {

/// A product's sizes. Columns and depth count vectors of four.
struct ProductSize {
  double batch = 1;
  double rows = 1;
  double columns = 1;
  double depth = 1;
};

struct Tiling {
  plan::Tile tile;
  int splits = 1;
};

/// Each subgroup has `high` by `wide` matrices of sums. The subgroups lie in two rows.
plan::Tile matrix_tile(const plan::Matrices& matrices, int subgroups, int high, int wide, int depth);

/// `matrices` are those of the target if the factors allow them.
Tiling tile_gemm(const ProductSize& size, const plan::Target& target, const plan::Matrices& matrices);
/// `step` is how many vectors of depth a thread should take together, such as those that share a scale.
Tiling tile_gemv(const ProductSize& size, int step);
/// Here `depth` is the head size.
Tiling tile_attention(const ProductSize& size, double keys, const plan::Target& target, const plan::Matrices& matrices);

}  // namespace kiln::compile
