#pragma once

#include "onnx/lower/code.h"
#include "onnx/lower/program.h"

// Programs that stop part of the way through a model, and give the values that have been computed by then.
namespace kiln::checks {

/// A node of the main graph, with all that it is lowered to.
struct Stretch {
  graph::Origin node;
  /// The position after its instructions.
  int end = 0;
  /// The values that it reads from before it, and those that it leaves for later.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

std::vector<Stretch> stretches_of(const onnx::Code& code);

enum class View : uint8_t {
  Plain,
  /// Float16 as float32, so that looking at a value does not round it or make it overflow.
  Widened,
  /// One bool: whether a float16 tensor has a finite value that it could not store.
  Overflows,
};

/// The program up to `end`, with `values` as its outputs. A value that is no tensor gives a zero.
onnx::Program probe(const onnx::Program& program, int end, const std::vector<int>& values, View view);

}  // namespace kiln::checks
