#pragma once

#include <cctype>
#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

#include "base/blob.h"
#include "base/dtype.h"

// Writes small ONNX models. Each function gives one serialised field, and fields are joined with +.
namespace kiln::testing {

using Fields = std::string;
using Names = std::vector<std::string>;
using Dims = std::vector<int64_t>;

constexpr int64_t kDynamic = -1;

inline Fields field(int number, const std::string& payload) {
  Fields fields;
  protozero::pbf_writer(fields).add_string(number, payload);
  return fields;
}

inline Fields int_field(int number, int64_t value) {
  Fields fields;
  protozero::pbf_writer(fields).add_int64(number, value);
  return fields;
}

template <class T>
Bytes bytes_from(const std::vector<T>& values) {
  const auto* data = reinterpret_cast<const std::byte*>(values.data());
  return {data, data + values.size() * sizeof(T)};
}

template <class T>
std::vector<T> values_in(const std::byte* data, size_t count) {
  std::vector<T> values(count);
  if (count > 0) std::memcpy(values.data(), data, count * sizeof(T));
  return values;
}

/// A word of digits is a size, and any other the name of a dynamic dimension.
inline Fields named_input(const std::string& name, DType dtype, const Names& dims) {
  Fields shape;
  for (const std::string& dim : dims)
    shape += field(1, std::isdigit(dim[0]) != 0 ? int_field(1, std::stoll(dim)) : field(2, dim));
  return field(11, field(1, name) + field(2, field(1, int_field(1, static_cast<int>(dtype)) + field(2, shape))));
}

/// Every dynamic dimension is named "n".
inline Fields input(const std::string& name, DType dtype, const Dims& dims) {
  Names words;
  for (const int64_t dim : dims) words.push_back(dim == kDynamic ? "n" : std::to_string(dim));
  return named_input(name, dtype, words);
}

inline Fields output(const std::string& name) { return field(12, field(1, name)); }

template <class T>
Fields weight(const std::string& name, DType dtype, const Dims& dims, const std::vector<T>& values) {
  Fields tensor;
  for (const int64_t dim : dims) tensor += int_field(1, dim);
  const std::string raw(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  return field(5, tensor + int_field(2, static_cast<int>(dtype)) + field(8, name) + field(9, raw));
}

inline Fields int_weight(const std::string& name, const Dims& values) {
  return weight(name, DType::Int64, {std::ssize(values)}, values);
}

inline Fields int_attribute(const std::string& name, int64_t value) {
  return field(5, field(1, name) + int_field(3, value));
}
inline Fields graph_attribute(const std::string& name, const Fields& graph) {
  return field(5, field(1, name) + field(6, graph));
}

inline Fields node(const std::string& op_type, const Names& inputs, const Names& outputs, Fields attributes = {}) {
  for (const std::string& name : inputs) attributes += field(1, name);
  for (const std::string& name : outputs) attributes += field(2, name);
  return field(1, attributes + field(4, op_type));
}

inline Bytes model_of(const Fields& graph, int opset = 21) {
  const Fields model = int_field(1, 10) + field(7, graph) + field(8, int_field(2, opset));
  return bytes_from(std::vector(model.begin(), model.end()));
}

}  // namespace kiln::testing
