#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "base/text.h"
#include "ir/expr/evaluate.h"
#include "ir/expr/rewrite.h"
#include "ir/expr/symbols.h"

namespace kiln {
namespace {

int64_t floored(int64_t a, int64_t b) { return static_cast<int64_t>(std::floor(static_cast<double>(a) / b)); }

// A random expression, built through the simplifier, beside its value by plain arithmetic.
struct Sample {
  Expr expr;
  int64_t value;
};

class Sampler {
 public:
  explicit Sampler(unsigned seed) : random_(seed), symbols{between(2, 6), between(2, 9)} {
    for (int id = 0; id < 4; ++id) {
      const Sample extent = size();
      points.emplace_back(between(0, extent.value - 1));
      vars_.push_back({var(id, extent.expr), *points.back().integer()});
    }
  }

  Sample index(int depth) {
    if (depth == 0) return between(0, 3) > 0 ? vars_[between(0, 3)] : size();
    const Sample a = index(depth - 1);
    const Sample b = index(static_cast<int>(between(0, depth - 1)));
    const Sample d = size();
    switch (between(0, 9)) {
      case 0: return {a.expr + b.expr, a.value + b.value};
      case 1: return {a.expr - b.expr, a.value - b.value};
      case 2:
      case 3: return {a.expr * d.expr + b.expr, a.value * d.value + b.value};
      case 4: return {a.expr / d.expr, floored(a.value, d.value)};
      case 5: return {a.expr % d.expr, a.value - d.value * floored(a.value, d.value)};
      case 6: return {a.expr / d.expr * d.expr + a.expr % d.expr, a.value};
      case 7: return {min(a.expr, b.expr), std::min(a.value, b.value)};
      case 8: return {select(eq(a.expr, b.expr), d.expr, a.expr), a.value == b.value ? d.value : a.value};
      default: return {select(a.expr < d.expr, b.expr, a.expr), a.value < d.value ? b.value : a.value};
    }
  }

 private:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  Sample size() {
    const int64_t number = std::array{1, 2, 3, 4, 4, 6, 8, 12}.at(between(0, 7));
    const int id = static_cast<int>(between(0, 1));
    switch (between(0, 5)) {
      case 0: return {symbol(id) * number, symbols[id] * number};
      case 1: return {symbol(id) + number - 2, symbols[id] + number - 2};
      default: return {number, number};
    }
  }

  std::mt19937 random_;
  std::vector<Sample> vars_;

 public:
  std::vector<int64_t> symbols;
  Exprs points;
};

TEST(Simplify, KeepsTheValueAndTheRangeOfRandomIndexArithmetic) {
  for (unsigned seed = 0; seed < 20000; ++seed) {
    Sampler sampler(seed);
    const Sample sample = sampler.index(static_cast<int>(1 + seed % 4));
    const int64_t value = evaluate(substitute(sample.expr, sampler.points), sampler.symbols).integer;
    ASSERT_EQ(value, sample.value) << "seed " << seed << ": " << cat(sample.expr);
    ASSERT_TRUE(sample.expr->range.min <= value && value <= sample.expr->range.max) << "seed " << seed;
  }
}

TEST(Simplify, UndoesAReshape) {
  for (const Exprs& shape : {Exprs{2, 3, 5, 7}, Exprs{symbol(0), 12, symbol(1), 64}}) {
    const Expr position = var(0, product(shape));
    EXPECT_EQ(cat(flatten_index(unflatten_index(position, shape), shape)), "i0");
    const Exprs index{var(0, shape[0]), var(1, shape[1]), var(2, shape[2]), var(3, shape[3])};
    EXPECT_EQ(cat(unflatten_index(flatten_index(index, shape), shape)), "[i0,i1,i2,i3]");
  }
}

TEST(Simplify, FreesBoundsAndQuotientsFromTheLaneOfAVector) {
  const Expr channel = var(0, 10) * 4 + var(1, 4);
  EXPECT_EQ(cat(channel < 24), "i0 < 6");
  EXPECT_EQ(cat(channel / 8), "i0 / 2");
  EXPECT_TRUE(uses_var(channel < 22, 1));
}

TEST(Simplify, DoesShapeArithmeticInIndexButKeepsLargeProductsWide) {
  const Expr length = cast(Type::I64, symbol(0));
  EXPECT_EQ(cast(Type::Index, length * 6 / 3 + 1), symbol(0) * 2 + 1);
  EXPECT_EQ((cast(Type::I64, var(0, 100)) * (int64_t{1} << 30)).op(), Op::Mul);
  EXPECT_EQ(min(symbol(0), INT64_MAX), symbol(0));
}

TEST(Symbols, GuardsOnlyWhatIsNotProven) {
  Symbols symbols;
  const Expr a = symbols.add(5);
  const Expr b = symbols.add(5);
  EXPECT_FALSE(symbols.equal(a, 1));
  EXPECT_TRUE(symbols.guards().empty());
  EXPECT_TRUE(symbols.equal(a, b));
  EXPECT_EQ(symbols.resolved(1), a);
  EXPECT_EQ(symbols.pin(b), 5);
  EXPECT_EQ(symbols.resolved(0), Expr(5));
  EXPECT_EQ(symbols.guards().size(), 2);
}

}  // namespace
}  // namespace kiln
