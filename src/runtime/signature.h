#pragma once

#include "kiln/kiln.h"
#include "onnx/read/model.h"

// A model's declared inputs and outputs, and the checks of what a caller gives.
namespace kiln::runtime {

/// A sequence or an optional has only its name.
ValueInfo declared(const onnx::ValueInfo& value);
std::vector<ValueInfo> declared(const std::vector<onnx::ValueInfo>& values);

/// As `"a", "b"`, or `none`.
std::string quoted_names(const std::vector<ValueInfo>& values);

/// Absent unless every size is declared.
std::optional<std::vector<int64_t>> static_shape(const ValueInfo& value);

/// As in ONNX Runtime, dimensions that share a name may differ in size, since real exports reuse names. And what is
/// declared a scalar may have any shape: programs give one as [1], and some exporters mean an unknown rank by it.
void check_input(const ValueInfo& expected, const Tensor& given);

/// The positions of the named outputs, rising; none where that would be all. An unknown name is an error.
std::vector<int> positions_of(const std::vector<ValueInfo>& outputs, const std::vector<std::string>& names);

}  // namespace kiln::runtime
