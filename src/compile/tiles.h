#pragma once

#include "plan/kernel.h"

namespace kiln::compile {

/// A product's sizes. Columns and depth count vectors of four.
struct GemmSize {
  double batch = 1;
  double rows = 1;
  double columns = 1;
  double depth = 1;
};

struct GemmSchedule {
  plan::Tile tile;
  int splits = 1;
};

GemmSchedule choose_tile(const GemmSize& size);

}  // namespace kiln::compile
