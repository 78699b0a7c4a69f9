#pragma once

#include "onnx/trace/tracer.h"

namespace kiln::runtime {

/// The codes of one run's strings: those of the model's vocabulary, and after them those that only its inputs have.
class StringCodes {
 public:
  explicit StringCodes(const onnx::Program& program);

  /// Gives an input the codes of its strings.
  void encode(onnx::LiveTensor& tensor);
  /// Gives an output the strings of its codes, which are on the host, and leaves it there alone.
  void decode(onnx::LiveTensor& tensor) const;

 private:
  const onnx::Vocabulary& known_;
  /// Most runs need none.
  std::unique_ptr<onnx::Vocabulary> others_;
};

}  // namespace kiln::runtime
