#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/run/instruction_set.h"
#include "backend/cpu/run/vectors.h"
#include "device/tile.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/run/vector_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backend/cpu/run/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanel = kPanelColumns;

// The sums of one block fill the registers: 32 with AVX-512 and on ARM, else 16.
constexpr int kBlockVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
// Without FMA, a product needs a register of its own.
constexpr int kBlockRows = kHasFma ? 6 : 4;
static_assert(kRowGroup % kBlockRows == 0);

template <int kRows, int kVectors, class Left>
HWY_INLINE void add_step(Floats (&sums)[kRows][kVectors], const Left& left, size_t step, const float* right,
                         size_t panel_stride) {
  Floats weights[kVectors];
  KILN_EACH(r, kRows) {
    const Floats value = splat(left[r][step]);
    KILN_EACH(v, kVectors) {
      // At their first use, since a browser's compiler keeps this order and a wide block has no registers to spare.
      if (r == 0) weights[v] = hn::LoadU(kFloats, right + v * kLanes / kPanel * panel_stride + v * kLanes % kPanel);
      sums[r][v] = mul_add(value, weights[v], sums[r][v]);
    }
  }
}

template <int kRows, int kVectors, bool kIsDeep>
HWY_NOINLINE void multiply_block(const RowTable& left, int top, const float* right, size_t panel_stride, float* out,
                                 int pitch, bool adds) {
  Floats sums[kRows][kVectors];
  KILN_EACH(r, kRows) KILN_EACH(v, kVectors) sums[r][v] = splat(0.0F);
  const size_t depth = left.depth;
  const size_t tap_pitch = left.pitch;
  const float* const* starts = left.starts + top;
#pragma clang loop unroll(disable)
  for (const float* const* end = starts + left.taps * tap_pitch; starts != end; starts += tap_pitch) {
    if constexpr (kIsDeep) {
      const float* rows[kRows];
      KILN_EACH(r, kRows) rows[r] = starts[r];
      size_t step = 0;
#pragma clang loop unroll(disable)
      do {
        add_step(sums, rows, step, std::exchange(right, right + kPanel), panel_stride);
      } while (++step < depth);
    } else {
      add_step(sums, starts, 0, std::exchange(right, right + kPanel), panel_stride);
    }
  }
  if (adds) KILN_EACH(r, kRows)
  KILN_EACH(v, kVectors) sums[r][v] = sums[r][v] + hn::LoadU(kFloats, out + r * pitch + v * kLanes);
  KILN_EACH(r, kRows) KILN_EACH(v, kVectors) hn::StoreU(sums[r][v], kFloats, out + r * pitch + v * kLanes);
}

// Takes the rows from `top` to `bottom` through all columns from `column` on, in blocks as wide as still fit.
template <int kRows, int kVectors>
void multiply_rows(const RowTable& left, int top, int bottom, const Panels& right, int column, float* out, int pitch,
                   bool adds) {
  const auto block = left.depth > 1 ? multiply_block<kRows, kVectors, true> : multiply_block<kRows, kVectors, false>;
  for (; right.columns - column > (kVectors - 1) * kLanes; column += kVectors * kLanes) {
    const float* first = right.first + column / kPanel * right.stride + column % kPanel;
    for (int row = top; row < bottom; row += kRows)
      block(left, row, first, right.stride, out + row * pitch + column, pitch, adds);
  }
  if constexpr (kVectors > 1) multiply_rows<kRows, kVectors - 1>(left, top, bottom, right, column, out, pitch, adds);
}

// Narrow weights are unpacked at most eight at a time, which is a 32-bit word of the narrowest.
constexpr hn::CappedTag<float, 8> kHalf;
constexpr hn::RebindToSigned<decltype(kHalf)> kHalfInts;
constexpr int kHalfLanes = static_cast<int>(hn::MaxLanes(kHalf));
constexpr int kPanelVectors = kPanel / kHalfLanes;
using Half = hn::Vec<decltype(kHalf)>;

// Each of these gives vector `v` of a step. A weight's code is that divided by `unit`.
struct Float16Codes {
  static constexpr int kStepBytes = 2 * kPanel;
  static HWY_INLINE Half at(const uint8_t* step, int v) {
    const hn::Rebind<hwy::float16_t, decltype(kHalf)> halves;
    return hn::PromoteTo(kHalf, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(step) + v * kHalfLanes));
  }
};

template <class Byte>
struct ByteCodes {
  static constexpr int kStepBytes = kPanel;
  static constexpr float kBias = 0;
  static HWY_INLINE Half unit() { return hn::Set(kHalf, 1.0F); }
  static HWY_INLINE Half at(const uint8_t* step, int v) {
    const hn::Rebind<Byte, decltype(kHalf)> bytes;
    return hn::ConvertTo(
        kHalf, hn::PromoteTo(kHalfInts, hn::LoadU(bytes, reinterpret_cast<const Byte*>(step) + v * kHalfLanes)));
  }
};

// Four lanes cannot shift by different amounts, so they mask their nibbles where they lie.
template <bool kIsSigned>
struct NibbleCodes {
  static constexpr int kStepBytes = kPanel / 2;
  static constexpr float kBias = kIsSigned ? 8 : 0;
  static HWY_INLINE Half unit() {
    return kHalfLanes == 4 ? hn::Dup128VecFromValues(kHalf, 1, 16, 256, 4096) : hn::Set(kHalf, 1.0F);
  }
  static HWY_INLINE Half at(const uint8_t* step, int v) {
    int32_t word = 0;
    std::memcpy(&word, step + v * kHalfLanes / 2, sizeof word);
    auto codes = hn::Set(kHalfInts, word);
    if constexpr (kIsSigned) codes = hn::Xor(codes, hn::Set(kHalfInts, static_cast<int32_t>(0x88888888)));
    if constexpr (kHalfLanes == 4) {
      return hn::ConvertTo(kHalf, hn::And(codes, hn::Dup128VecFromValues(kHalfInts, 0xf, 0xf0, 0xf00, 0xf000)));
    } else {
      return hn::ConvertTo(kHalf, hn::And(codes >> hn::ShiftLeft<2>(hn::Iota(kHalfInts, 0)), hn::Set(kHalfInts, 0xf)));
    }
  }
};

struct BookCodes {
  static constexpr int kStepBytes = kPanel / 2;
  static constexpr float kBias = 0;
  static HWY_INLINE Half unit() { return hn::Set(kHalf, 1.0F); }
  HWY_INLINE Half at(const uint8_t* step, int v) const {
    return hn::BitCast(kHalf, look_up<kHalfLanes / 2>(step + v * kHalfLanes / 2));
  }

  template <size_t kBytes>
  HWY_INLINE hn::Vec<hn::FixedTag<uint64_t, kBytes>> look_up(const uint8_t* bytes) const {
    constexpr hn::FixedTag<uint64_t, kBytes> kPairs;
    if constexpr (kBytes == 1) {
      return hn::LoadU(kPairs, pairs + *bytes);
    } else {
      return hn::Combine(kPairs, look_up<kBytes / 2>(bytes + kBytes / 2), look_up<kBytes / 2>(bytes));
    }
  }

  const uint64_t* pairs;
};

// With a row, adds its product with the panel to `out`. Without, writes the panel's weights there.
template <class Codes, bool kHasRow>
void run_narrow(const float* row, const NarrowPanel& panel, float* out, const Codes format = {}) {
  constexpr bool kIsScaled = !std::is_same_v<Codes, Float16Codes>;
  // Two sets of sums hide the latency of adding, where a step has few vectors.
  constexpr int kTurns = kHasRow && kPanelVectors < 4 ? 2 : 1;
  const auto* codes = static_cast<const uint8_t*>(panel.codes);
  for (int step = 0, group = 0; step < panel.depth; ++group) {
    const int end = kIsScaled ? std::min(panel.depth, (group + 1) * panel.group - panel.skipped) : panel.depth;
    Half zeros[kPanelVectors];
    Half scales[kPanelVectors];
    Half sums[kTurns][kPanelVectors];
    KILN_EACH(v, kPanelVectors) {
      KILN_EACH(turn, kTurns) sums[turn][v] = hn::Zero(kHalf);
      scales[v] = hn::Set(kHalf, 1.0F);
      if constexpr (kIsScaled) {
        const int place = group * kPanel + v * kHalfLanes;
        zeros[v] = (hn::LoadU(kHalf, panel.zeros + place) + hn::Set(kHalf, Codes::kBias)) * Codes::unit();
        scales[v] = hn::LoadU(kHalf, panel.scales + place) * (scales[v] / Codes::unit());
      }
    }
    while (step < end) {
      KILN_EACH(turn, kTurns) {
        if (turn > 0 && step == end) break;
        KILN_EACH(v, kPanelVectors) {
          Half weights = format.at(codes, v);
          if constexpr (kIsScaled) weights = weights - zeros[v];
          if constexpr (kHasRow) {
            sums[turn][v] = mul_add(hn::Set(kHalf, row[step]), weights, sums[turn][v]);
          } else {
            hn::StoreU(weights * scales[v], kHalf, out + step * kPanel + v * kHalfLanes);
          }
        }
        ++step;
        codes += Codes::kStepBytes;
      }
    }
    if constexpr (kHasRow) {
      KILN_EACH(v, kPanelVectors) {
        const Half sum = kTurns > 1 ? sums[0][v] + sums[kTurns - 1][v] : sums[0][v];
        hn::StoreU(mul_add(sum, scales[v], hn::LoadU(kHalf, out + v * kHalfLanes)), kHalf, out + v * kHalfLanes);
      }
    }
  }
}

template <bool kHasRow>
void run_any_narrow(const float* row, const NarrowPanel& panel, float* out) {
  if (panel.pairs != nullptr) return run_narrow<BookCodes, kHasRow>(row, panel, out, {panel.pairs});
  switch (panel.dtype) {
    case DType::Uint4: return run_narrow<NibbleCodes<false>, kHasRow>(row, panel, out);
    case DType::Int4: return run_narrow<NibbleCodes<true>, kHasRow>(row, panel, out);
    case DType::Uint8: return run_narrow<ByteCodes<uint8_t>, kHasRow>(row, panel, out);
    case DType::Int8: return run_narrow<ByteCodes<int8_t>, kHasRow>(row, panel, out);
    default: return run_narrow<Float16Codes, kHasRow>(row, panel, out);
  }
}

constexpr int kSlidingRows = 4;
static_assert(kRowGroup % kSlidingRows == 0);

template <int kVectors, bool kSums>
HWY_INLINE void slide_block(const RowTable& image, int top, size_t column, const float* weights, float* out) {
  const size_t width = image.depth;
  Floats totals[kSlidingRows][kVectors];
  KILN_EACH(r, kSlidingRows) KILN_EACH(v, kVectors) totals[r][v] = splat(kSums ? 0.0F : -INFINITY);
  const float* const* starts = image.starts + top;
  const size_t pitch = image.pitch;
  size_t place = column;
  // The last tap is the one that meets new memory, and neighbouring rows tend to lie side by side.
  KILN_EACH(r, kSlidingRows)
  KILN_EACH(v, kVectors) prefetch(starts[(image.taps - 1) * pitch + r] + column + v * kLanes, kPrefetchedBytes);
#pragma clang loop unroll(disable)
  for (int taps = image.taps; taps > 0; --taps, starts += pitch, place += width) {
    Floats factors[kVectors];
    if constexpr (kSums) KILN_EACH(v, kVectors) factors[v] = hn::LoadU(kFloats, weights + place + v * kLanes);
    KILN_EACH(r, kSlidingRows) KILN_EACH(v, kVectors) {
      const Floats value = hn::LoadU(kFloats, starts[r] + column + v * kLanes);
      totals[r][v] = kSums ? mul_add(value, factors[v], totals[r][v]) : maximum(totals[r][v], value);
    }
  }
  KILN_EACH(r, kSlidingRows)
  KILN_EACH(v, kVectors) hn::StoreU(totals[r][v], kFloats, out + (top + r) * width + column + v * kLanes);
}

template <bool kSums>
void slide_rows(const RowTable image, const float* weights, float* out) {
  for (int top = 0; top < image.rows; top += kSlidingRows) {
    // The last vector of a row comes first, since it may run into the next row.
    int vectors = (image.depth + kLanes - 1) / kLanes;
    if (image.depth % kLanes != 0 || vectors % 2 == 1)
      slide_block<1, kSums>(image, top, --vectors * kLanes, weights, out);
    for (int v = 0; v + 1 < vectors; v += 2) slide_block<2, kSums>(image, top, v * kLanes, weights, out);
    if (vectors % 2 == 1) slide_block<1, kSums>(image, top, (vectors - 1) * kLanes, weights, out);
  }
}

template <int kVectors>
void add_weighted_columns(const float* weights, const RowTable& values, int column, float* out) {
  for (; values.depth - column > (kVectors - 1) * kLanes; column += kVectors * kLanes) {
    Floats sums[kVectors];
    KILN_EACH(v, kVectors) sums[v] = hn::LoadU(kFloats, out + column + v * kLanes);
    for (int row = 0; row < values.rows; ++row) {
      const float* value = values.starts[row] + column;
      KILN_EACH(v, kVectors) sums[v] = mul_add(splat(weights[row]), hn::LoadU(kFloats, value + v * kLanes), sums[v]);
    }
    KILN_EACH(v, kVectors) hn::StoreU(sums[v], kFloats, out + column + v * kLanes);
  }
  if constexpr (kVectors > 1) add_weighted_columns<kVectors / 2>(weights, values, column, out);
}

}  // namespace

void multiply(const RowTable& left, const Panels& right, float* out, int pitch, bool adds) {
  // A row or two are left over more cheaply than padded to a block.
  const int blocked = left.rows - (left.rows % kBlockRows <= 2 ? left.rows % kBlockRows : 0);
  if (blocked > 0) multiply_rows<kBlockRows, kBlockVectors>(left, 0, blocked, right, 0, out, pitch, adds);
  if (blocked < left.rows) multiply_rows<1, 4>(left, blocked, left.rows, right, 0, out, pitch, adds);
}

int vector_lanes() { return kLanes; }

void widen_panel(const NarrowPanel& panel, float* out) { run_any_narrow<false>(nullptr, panel, out); }
void multiply_narrow(const float* row, const NarrowPanel& panel, float* out) { run_any_narrow<true>(row, panel, out); }

void slide(const RowTable& image, const float* weights, float* out) {
  weights != nullptr ? slide_rows<true>(image, weights, out) : slide_rows<false>(image, weights, out);
}

void score_rows(const float* query, const RowTable& keys, float* out) {
  constexpr int kRows = 4;
  const int whole = keys.depth / kLanes * kLanes;
  const auto is_in_tail = hn::FirstN(kFloats, keys.depth - whole);
  for (int top = 0; top < keys.rows; top += kRows) {
    Floats sums[kRows];
    const float* rows[kRows];
    KILN_EACH(r, kRows) {
      rows[r] = keys.starts[top + r];
      sums[r] = hn::IfThenElseZero(is_in_tail, hn::LoadU(kFloats, query + whole) * hn::LoadU(kFloats, rows[r] + whole));
    }
    for (int i = 0; i < whole; i += kLanes) {
      KILN_EACH(r, kRows) sums[r] = mul_add(hn::LoadU(kFloats, query + i), hn::LoadU(kFloats, rows[r] + i), sums[r]);
    }
    KILN_EACH(r, kRows) out[top + r] = hn::ReduceSum(kFloats, sums[r]);
  }
}

void add_weighted_rows(const float* weights, const RowTable& values, float* out) {
  // A few rows at a time, so that memory is read in order also where a row takes several passes.
  constexpr int kRows = 16;
  for (int top = 0; top < values.rows; top += kRows) {
    add_weighted_columns<8>(weights + top,
                            {values.starts + top, 0, std::min(kRows, values.rows - top), 1, values.depth}, 0, out);
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void multiply(const RowTable& left, const Panels& right, float* out, int pitch, bool adds) {
  KILN_BEST(multiply)(left, right, out, pitch, adds);
}
int vector_lanes() { return KILN_BEST(vector_lanes)(); }
void widen_panel(const NarrowPanel& panel, float* out) { KILN_BEST(widen_panel)(panel, out); }
void multiply_narrow(const float* row, const NarrowPanel& panel, float* out) {
  KILN_BEST(multiply_narrow)(row, panel, out);
}
void slide(const RowTable& image, const float* weights, float* out) { KILN_BEST(slide)(image, weights, out); }
void score_rows(const float* query, const RowTable& keys, float* out) { KILN_BEST(score_rows)(query, keys, out); }
void add_weighted_rows(const float* weights, const RowTable& values, float* out) {
  KILN_BEST(add_weighted_rows)(weights, values, out);
}

}  // namespace kiln::cpu
#endif
