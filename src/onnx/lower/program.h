#pragma once

#include "kiln/image.h"
#include "onnx/read/model.h"

namespace kiln::onnx {

struct LoadOptions {
  /// Sizes for the inputs' dimensions of these names, which then count as declared static.
  std::map<std::string, int64_t> free_dimensions;
  std::map<std::string, ImageOptions> images;
};

struct Code;

/// An initializer that the model lists among its inputs.
struct Overridable {
  ValueInfo declared;
  /// Its number among the values of the code.
  int value = 0;
};

/// A model with its functions and control flow lowered to one flat list of instructions. Cheap to copy.
struct Program {
  /// Without the initializers. Each has a kind and a dtype.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::shared_ptr<const Code> code;
  /// Only of a program as it was loaded.
  std::vector<Overridable> overridable;
};

/// Refuses a model that is not sound, and lists all unsupported operators at once.
Program load(ModelProto model, const LoadOptions& options = {});

/// The program with only the outputs at these positions. Its instructions keep their places.
Program with_outputs(const Program& program, const std::vector<int>& positions);

/// The program that takes the overridables at these positions as inputs, after its own.
Program with_overrides(const Program& program, const std::vector<int>& positions);

}  // namespace kiln::onnx
