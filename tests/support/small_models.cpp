#include "support/small_models.h"

#include <protozero/pbf_writer.hpp>

#include "runtime/memory_source.h"

// The field numbers are those of onnx.proto.
namespace kiln::testing {

using protozero::pbf_writer;

Tensor floats(Sizes shape, const Floats& values) {
  return {DType::Float32, std::move(shape), std::as_bytes(std::span(values))};
}

SmallModel& SmallModel::input(const std::string& name, const std::vector<std::string>& shape, DType dtype) {
  std::string dimensions;
  for (const std::string& size : shape) {
    pbf_writer list(dimensions);
    pbf_writer dimension(list, 1);
    if (std::isdigit(size.front()) != 0) {
      dimension.add_int64(1, std::stoll(size));
    } else {
      dimension.add_string(2, size);
    }
  }
  pbf_writer graph(graph_);
  pbf_writer value(graph, 11);
  value.add_string(1, name);
  pbf_writer type(value, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, static_cast<int>(dtype));
  tensor.add_message(2, dimensions);
  return *this;
}

SmallModel& SmallModel::weight(const std::string& name, const Tensor& value) {
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, 5);
  for (const int64_t size : value.shape()) tensor.add_int64(1, size);
  tensor.add_int32(2, static_cast<int>(value.dtype()));
  tensor.add_string(8, name);
  tensor.add_bytes(9, reinterpret_cast<const char*>(value.data().data()), value.data().size());
  return *this;
}

SmallModel& SmallModel::node(const std::string& op_type, const std::vector<std::string>& inputs,
                             const std::string& output) {
  pbf_writer graph(graph_);
  pbf_writer node(graph, 1);
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(3, "make_" + output);
  node.add_string(4, op_type);
  return *this;
}

SmallModel& SmallModel::output(const std::string& name) {
  pbf_writer graph(graph_);
  pbf_writer(graph, 12).add_string(1, name);
  return *this;
}

std::vector<std::byte> SmallModel::bytes() const {
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 8);
  model.add_message(7, graph_);
  pbf_writer(model, 8).add_int64(2, 17);
  const auto bytes = std::as_bytes(std::span(file));
  return {bytes.begin(), bytes.end()};
}

std::shared_ptr<const Source> SmallModel::source() const { return std::make_shared<runtime::MemorySource>(bytes()); }

SmallModel doubling(const std::vector<std::string>& shape) {
  return SmallModel().input("x", shape).node("Add", {"x", "x"}, "y").output("y");
}

}  // namespace kiln::testing
