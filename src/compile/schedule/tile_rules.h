#pragma once

#include <cmath>

#include "compile/schedule/tiles.h"

// The rules behind choose_tiling, and what they share.
namespace kiln::compile {

Tiling tile_gemm(const Compilation& compilation, const plan::Kernel& kernel, const ProductSize& size,
                 bool uses_matrices);
Tiling tile_attention(const Compilation& compilation, const plan::Kernel& kernel, const ProductSize& size,
                      bool uses_matrices);

double workgroups(const ProductSize& size, const Tile& tile);
int power_of_two_below(double limit, int least, int most);
/// How many ways to split so as to have `wanted` workgroups.
double splits_for(double wanted, const ProductSize& size, const Tile& tile);

struct TimedTiling {
  Tiling tiling;
  double us = HUGE_VAL;
};

/// With the number of splits that takes the least time. `turns` are those of the whole sum.
TimedTiling fastest_split(const ProductSize& size, double turns, const DeviceProfile::GemmCandidate& candidate,
                          const DeviceProfile& profile);

}  // namespace kiln::compile
