#include "support/sessions.h"

namespace kiln::testing {
namespace {

TEST(TensorTest, HoldsItsData) {
  const Tensor tensor = floats({2, 1}, {1.5, -2});
  EXPECT_EQ(tensor.shape(), (Dims{2, 1}));
  EXPECT_EQ(tensor.byte_size(), 8);
  EXPECT_FALSE(tensor.on_gpu());
  EXPECT_EQ(tensor.to_doubles(), (Doubles{1.5, -2}));
  EXPECT_EQ(Tensor(DType::Int4, {3}, Bytes{std::byte{0xf1}, std::byte{0x07}}).to_doubles(), (Doubles{1, -1, 7}));
  EXPECT_EQ(Tensor(DType::Uint64, {}, Bytes(8, std::byte{0xff})).to_doubles(), Doubles{0x1p64});
  EXPECT_TRUE(floats({4, 0}, {}).data().empty());
}

TEST(TensorTest, RefusesWhatCannotBe) {
  expect_error([] { floats({2, 3}, {1}); }, "float32[2,3] takes 24 bytes, got 4");
  expect_error([] { floats({-1}, {}); }, "got the shape [-1]");
  expect_error([] { floats({1 << 30, 1 << 30, 1 << 30}, {}); }, "has more than");
  expect_error([] { floats(Dims(33, 1), {1}); }, "at most 32 axes");
  expect_error([] { Tensor(static_cast<DType>(14), {}, Bytes(4)); }, "no element type");
  expect_error([] { Tensor(DType::String, {}, Bytes(4)); }, "expected strings, got bytes");
  expect_error([] { Tensor::from_strings({2}, {"a"}); }, "takes 2 strings, got 1");
}

}  // namespace
}  // namespace kiln::testing
