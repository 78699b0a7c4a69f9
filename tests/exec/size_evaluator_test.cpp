#include "exec/size_evaluator.h"

#include <gtest/gtest.h>

#include <random>

namespace kiln::exec {
namespace {

TEST(GpuTapeTest, FollowsTheSymbols) {
  const Expr a = symbol(0);
  const Expr b = symbol(1);
  SizeEvaluator tape;
  const int fixed = tape.add(7);
  const int tiles = tape.add(ceil_div(a * b, 64));
  const int choice = tape.add(select(a < b, a % 5, b - 1));
  const int scale = tape.add(1.0 / cast(Type::F32, a));
  EXPECT_EQ(tape[fixed].integer, 7);

  std::mt19937 random(1);
  for (int i = 0; i < 100; ++i) {
    const int64_t x = 2 + random() % 5000;
    const int64_t y = 2 + random() % 5000;
    tape.evaluate(std::vector{x, y});
    EXPECT_EQ(tape[tiles].integer, (x * y + 63) / 64);
    EXPECT_EQ(tape[choice].integer, x < y ? x % 5 : y - 1);
    EXPECT_FLOAT_EQ(tape[scale].real, 1.0F / x);
  }
}

}  // namespace
}  // namespace kiln::exec
