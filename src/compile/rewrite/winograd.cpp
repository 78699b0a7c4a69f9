#include "compile/rewrite/winograd.h"

namespace kiln::compile::winograd {
namespace {

// The points are 0, ±kA, ±kB and infinity. These lose fewer digits than the usual 1 and 2.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kAA = kA * kA;
constexpr double kBB = kB * kB;

Exprs first(int count, Elements element) {
  Exprs elements;
  for (int i = 0; i < count; ++i) elements.push_back(element(i));
  return elements;
}

Expr choose(const Expr& k, const Exprs& choices) {
  Expr chosen = choices.back();
  for (int i = static_cast<int>(choices.size()) - 2; i >= 0; --i) chosen = select(k < i + 1, choices[i], chosen);
  return chosen;
}

}  // namespace

Expr pixels(const Expr& k, Elements pixel) {
  const Exprs d = first(6, pixel);
  const auto at_end = [&](int i) { return d[i] * (kAA * kBB) - d[i + 2] * (kAA + kBB) + d[i + 4]; };
  const Expr even_a = d[4] - d[2] * kBB;
  const Expr odd_a = (d[3] - d[1] * kBB) * kA;
  const Expr even_b = d[4] - d[2] * kAA;
  const Expr odd_b = (d[3] - d[1] * kAA) * kB;
  return choose(k, {at_end(0), even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, at_end(1)});
}

Expr weights(const Expr& k, Elements tap) {
  const Exprs g = first(3, tap);
  const auto at = [&](double point, double other_squared) {
    const double squared = point * point;
    return (g[0] + g[2] * squared + g[1] * point) * (0.5 / (squared * (squared - other_squared)));
  };
  return choose(k, {g[0] * (1 / (kAA * kBB)), at(kA, kBB), at(-kA, kBB), at(kB, kAA), at(-kB, kAA), g[2]});
}

Expr outputs(const Expr& k, Elements product) {
  const Exprs m = first(6, product);
  const Expr even_a = m[1] + m[2];
  const Expr odd_a = m[1] - m[2];
  const Expr even_b = m[3] + m[4];
  const Expr odd_b = m[3] - m[4];
  return choose(k, {m[0] + even_a + even_b, odd_a * kA + odd_b * kB, even_a * kAA + even_b * kBB,
                    odd_a * (kA * kAA) + odd_b * (kB * kBB) + m[5]});
}

}  // namespace kiln::compile::winograd
