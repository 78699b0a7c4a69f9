#include "support/small_models.h"

#include "runtime/memory_source.h"
#include "support/model_writer.h"

namespace kiln::testing {

Tensor floats(Sizes shape, const Floats& values) {
  return {DType::Float32, std::move(shape), std::as_bytes(std::span(values))};
}

SmallModel& SmallModel::input(const std::string& name, const std::vector<std::string>& shape, DType dtype) {
  graph_ += named_input(name, dtype, shape);
  return *this;
}

SmallModel& SmallModel::weight(const std::string& name, const Tensor& value) {
  graph_ += testing::weight(name, value.dtype(), value.shape(), Bytes(value.data().begin(), value.data().end()));
  return *this;
}

SmallModel& SmallModel::node(const std::string& op_type, const std::vector<std::string>& inputs,
                             const std::string& output) {
  graph_ += testing::node(op_type, inputs, {output}, field(3, "make_" + output));
  return *this;
}

SmallModel& SmallModel::output(const std::string& name) {
  graph_ += testing::output(name);
  return *this;
}

std::vector<std::byte> SmallModel::bytes() const { return model_of(graph_, 17); }

std::shared_ptr<const Source> SmallModel::source() const { return std::make_shared<runtime::MemorySource>(bytes()); }

SmallModel doubling(const std::vector<std::string>& shape) {
  return SmallModel().input("x", shape).node("Add", {"x", "x"}, "y").output("y");
}

}  // namespace kiln::testing
