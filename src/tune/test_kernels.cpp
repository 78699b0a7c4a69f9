#include "tune/test_kernels.h"

#include <algorithm>
#include <cmath>

#include "ir/expr/rewrite.h"

namespace kiln::tune {
namespace {

using plan::Kernel;

constexpr int kThreads = 64;

/// 16 bits that look random.
Expr hash_of(const Expr& position) {
  const Expr mixed = cast(Type::U32, position) * 0x2c1b3c6d;
  return ((mixed ^ (mixed >> 15)) * 0x297a2d39) >> 16;
}

Expr seeded(DType dtype, const Expr& position) {
  const Expr bits = hash_of(position);
  if (is_float(dtype)) return cast(Type::F32, (bits & 127) + 1) * (1.0 / 128);
  return bits & (is_integer(dtype) && bits_of(dtype) == 8 ? 127 : 1);
}

Kernel checksum_kernel(const Expr& target, const Exprs& vars, int into, int first) {
  const Exprs extents = plan::extents_of(vars);
  const Expr count = product(extents);
  VarAllocator spare(vars);
  const Expr share = spare(kChecksums);
  // At least two, so that it stays a Var.
  const Expr step = spare(max(ceil_div(count, kChecksums), 2));
  const Expr position = step * kChecksums + share;
  const Exprs digits = unflatten_index(min(position, count - 1), extents);
  Exprs values(kMaxVars);
  for (size_t axis = 0; axis < vars.size(); ++axis) {
    if (vars[axis].op() == Op::Var) values[vars[axis]->id] = digits[axis];
  }
  const Expr weight = cast(Type::F32, hash_of(position)) * (1.0 / 32768) - 1.0;
  const Expr term = select(position < count, cast(Type::F32, substitute(target, values)) * weight, 0);
  const Expr sum = plan::loop_result(0, DType::Float32, {share});
  return {.kind = plan::KernelKind::Rows,
          .axes = {share},
          .loops = {{{step}, Reducer::Sum, {term}, sum}},
          .stores = {{load(into, DType::Float32, {share + first}), sum}},
          .mapping = {.threads = kThreads}};
}

}  // namespace

Kernel seeding_kernel(const plan::Plan& plan, int buffer, int64_t bytes, const Expr& value) {
  const DType dtype = plan.buffers[buffer].dtype;
  const Expr position = var(0, bytes * 8 / bits_of(dtype));
  return {.axes = {position},
          .stores = {{load(buffer, dtype, {position}),
                      cast(compute_type(dtype), value.defined() ? value : seeded(dtype, position))}},
          .mapping = {.threads = kThreads, .width = bits_of(dtype) > 32 ? 1 : 4}};
}

bool has_checksums(const Kernel& kernel) {
  return std::ranges::none_of(plan::stores_of(kernel), [](const plan::Store* store) {
    return store->reducer || store->may_collide || store->target.arg(0)->has_load;
  });
}

std::vector<Kernel> checksum_kernels(const Kernel& kernel, int into) {
  std::vector<Kernel> kernels;
  const auto add = [&](const std::vector<plan::Store>& stores, const Exprs& reduce_axes) {
    Exprs vars = kernel.axes;
    vars.insert(kernel.along_reduction ? vars.end() : vars.begin(), reduce_axes.begin(), reduce_axes.end());
    for (const plan::Store& store : stores)
      kernels.push_back(checksum_kernel(store.target, vars, into, static_cast<int>(kernels.size()) * kChecksums));
  };
  for (const plan::Loop& loop : kernel.loops) add(loop.stores, loop.reduce_axes);
  add(kernel.stores, {});
  return kernels;
}

bool checksums_agree(std::span<const float> expected, std::span<const float> actual, double tolerance) {
  double squares = 0;
  double used = 0;
  for (const double sum : expected) {
    squares += sum * sum;
    used += sum != 0 ? 1 : 0;
  }
  if (!std::isfinite(squares) || used == 0) return false;
  const double typical = std::sqrt(squares / used);
  return std::ranges::equal(expected, actual,
                            [&](double a, double b) { return std::abs(a - b) <= tolerance * (std::abs(a) + typical); });
}

}  // namespace kiln::tune
