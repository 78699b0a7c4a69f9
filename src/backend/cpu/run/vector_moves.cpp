#include <cstring>

#include "backend/cpu/run/instruction_set.h"
#include "backend/cpu/run/vectors.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/run/vector_moves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backend/cpu/run/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

// Short rows would waste most of a wide vector's store, and often split it over two cache lines.
constexpr hn::CappedTag<int32_t, 4> kFour;

HWY_INLINE void copy_vector(int32_t* to, const int32_t* from) { hn::StoreU(hn::LoadU(kInts, from), kInts, to); }

// Copies all but less than a vector, and returns how much that was.
HWY_INLINE size_t copy_vectors(int32_t* to, const int32_t* from, size_t count) {
  size_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    for (size_t part = 0; part < 4; ++part) copy_vector(to + i + part * kLanes, from + i + part * kLanes);
  }
#pragma clang loop unroll(disable)
  for (; i + kLanes <= count; i += kLanes) copy_vector(to + i, from + i);
  return i;
}

}  // namespace

Offsets classify_offsets(const int32_t* table, int count) {
  const auto stride = static_cast<int32_t>(count > 1 ? static_cast<uint32_t>(table[1]) - table[0] : 0);
  Ints least = splat(table[0]);
  Ints most = least;
  Ints expected = least + hn::Iota(kInts, 0) * splat(stride);
  Ints differences = splat(0);
  for (int i = 0; i < count; i += kLanes) {
    const auto is_real = hn::FirstN(kInts, count - i);
    const Ints offsets = hn::IfThenElse(is_real, hn::LoadU(kInts, table + i), least);
    least = hn::Min(least, offsets);
    most = hn::Max(most, offsets);
    differences = hn::Or(differences, hn::IfThenElseZero(is_real, hn::Xor(offsets, expected)));
    expected = expected + splat(stride) * splat(kLanes);
  }
  const bool is_even = hn::AllTrue(kInts, differences == splat(0));
  return {is_even ? nullptr : table, table[0], stride, count, hn::ReduceMin(kInts, least), hn::ReduceMax(kInts, most)};
}

void fill_ramp(int32_t* out, int32_t first, int32_t step, int count) {
  Ints values = splat(first) + hn::Iota(kInts, 0) * splat(step);
  for (int i = 0; i < count; i += kLanes, values = values + splat(step * kLanes)) hn::StoreU(values, kInts, out + i);
}

void repeat_values(void* out, const void* values, int rows, int columns) {
  auto* next = static_cast<int32_t*>(out);
  const std::span firsts(static_cast<const int32_t*>(values), rows);
  if (columns <= 4) {
#pragma clang loop unroll_count(4)
    for (const int32_t value : firsts) hn::StoreU(hn::Set(kFour, value), kFour, std::exchange(next, next + columns));
    return;
  }
  for (const int32_t value : firsts) {
    const Ints repeated = splat(value);
    for (int i = 0; i < columns; i += kLanes) hn::StoreU(repeated, kInts, next + i);
    next += columns;
  }
}

void read_rows(void* out, const void* from, const Offsets& offsets, int columns) {
  const Offsets rows = offsets;
  auto* next = static_cast<int32_t*>(out);
  for (int row = 0; row < rows.count; ++row, next += columns) {
    const int32_t* source = static_cast<const int32_t*>(from) + static_cast<int32_t>(rows[row]);
    if (columns <= 4) {
      hn::StoreU(hn::LoadU(kFour, source), kFour, next);
    } else if (const size_t done = copy_vectors(next, source, columns); done < columns) {
      copy_vector(next + done, source + done);
    }
  }
}

void write_rows(void* to, const Offsets& offsets, const void* tile, int pitch, int columns) {
  const Offsets rows = offsets;
  const auto* next = static_cast<const int32_t*>(tile);
  for (int row = 0; row < rows.count; ++row, next += pitch) {
    int32_t* target = static_cast<int32_t*>(to) + static_cast<int32_t>(rows[row]);
    for (int i = 0; i < columns; i += 16) prefetch(target + i, 2 * kPrefetchedBytes);
    if (columns < kLanes) {
      hn::StoreN(hn::LoadU(kInts, next), kInts, target, columns);
    } else if (copy_vectors(target, next, columns) < columns) {
      copy_vector(target + columns - kLanes, next + columns - kLanes);
    }
  }
}

void fill_addresses(const float** out, uintptr_t base, const int32_t* offsets, int shift, int count) {
  using Address = hwy::SignedFromSize<sizeof base>;
  constexpr hn::Repartition<Address, decltype(kInts)> kAddresses;
  const auto first = hn::Set(kAddresses, static_cast<Address>(base));
  for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(kAddresses))) {
#if UINTPTR_MAX > UINT32_MAX
    const auto wide = hn::PromoteTo(kAddresses, hn::LoadU(hn::Rebind<int32_t, decltype(kAddresses)>(), offsets + i));
#else
    const Ints wide = hn::LoadU(kInts, offsets + i);
#endif
    hn::StoreU(first + hn::ShiftLeftSame(wide, shift), kAddresses, reinterpret_cast<Address*>(out + i));
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

Offsets classify_offsets(const int32_t* table, int count) { return KILN_BEST(classify_offsets)(table, count); }
void fill_ramp(int32_t* out, int32_t first, int32_t step, int count) { KILN_BEST(fill_ramp)(out, first, step, count); }
void repeat_values(void* out, const void* values, int rows, int columns) {
  KILN_BEST(repeat_values)(out, values, rows, columns);
}
void read_rows(void* out, const void* from, const Offsets& rows, int columns) {
  KILN_BEST(read_rows)(out, from, rows, columns);
}
void write_rows(void* to, const Offsets& rows, const void* tile, int pitch, int columns) {
  KILN_BEST(write_rows)(to, rows, tile, pitch, columns);
}
void fill_addresses(const float** out, uintptr_t base, const int32_t* offsets, int shift, int count) {
  KILN_BEST(fill_addresses)(out, base, offsets, shift, count);
}

}  // namespace kiln::cpu
#endif
