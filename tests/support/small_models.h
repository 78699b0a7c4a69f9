#pragma once

#include "kiln/kiln.h"

// ONNX models and tensors for the tests of sessions.
namespace kiln::testing {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Sizes = std::vector<int64_t>;

Tensor floats(Sizes shape, const Floats& values);

/// Writes a model of opset 17. In a shape, a word of digits is a size and any other a dynamic dimension's name.
class SmallModel {
 public:
  SmallModel& input(const std::string& name, const std::vector<std::string>& shape, DType dtype = DType::Float32);
  SmallModel& weight(const std::string& name, const Tensor& value);
  SmallModel& node(const std::string& op_type, const std::vector<std::string>& inputs, const std::string& output);
  SmallModel& output(const std::string& name);

  std::vector<std::byte> bytes() const;
  std::shared_ptr<const Source> source() const;

 private:
  std::string graph_;
};

/// y = x + x, for a float32 x of this shape.
SmallModel doubling(const std::vector<std::string>& shape);

}  // namespace kiln::testing
