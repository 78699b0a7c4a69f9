#pragma once

#include <cstdint>
#include <span>

namespace kiln::onnx::ops {

/// The points that one of GGUF's "IQ" formats chooses from. Each takes 16 bits: `width` codes, the first one lowest.
struct Grid {
  int width;
  std::span<const uint64_t> words;
};

extern const Grid kIq1Grid;
extern const Grid kIq2XxsGrid;
extern const Grid kIq2XsGrid;
extern const Grid kIq2SGrid;
extern const Grid kIq3XxsGrid;
extern const Grid kIq3SGrid;

}  // namespace kiln::onnx::ops
