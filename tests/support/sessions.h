#pragma once

#include "kiln/host.h"
#include "runtime/memory_source.h"
#include "support/counting_device.h"
#include "support/expect_error.h"
#include "support/model_writer.h"

namespace kiln::testing {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

inline Tensor floats(Dims shape, const Floats& values) {
  return {DType::Float32, std::move(shape), bytes_from(values)};
}

inline Fields float_input(const std::string& name, const Names& shape) {
  return named_input(name, DType::Float32, shape);
}

/// y = x + x, in a node named "twice".
inline Fields doubling(const Names& shape, DType dtype = DType::Float32) {
  return named_input("x", dtype, shape) + node("Add", {"x", "x"}, {"y"}, field(3, "twice")) + output("y");
}

inline std::shared_ptr<const Source> source_of(const Fields& graph) {
  return std::make_shared<runtime::MemorySource>(model_of(graph));
}

/// Gives a test a device of its own, and checks that it leaves nothing behind on it.
class SessionFixture : public ::testing::Test {
 protected:
  Session open(const Fields& graph) const { return Session(source_of(graph), options); }
  const Device& device() const { return *options.device; }

  void TearDown() override {
    options.device.reset();
    calls->expect_nothing_live();
  }

  std::shared_ptr<CountingDevice> calls = std::make_shared<CountingDevice>();
  /// A made-up clock could start a tuner, whose thread would then share the counting device.
  SessionOptions options{.device = host::adopt(calls, {.verify_passes = true}), .tune = false};
};

}  // namespace kiln::testing
