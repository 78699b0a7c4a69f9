// Products of bytes, summed exactly in int32.
#include <algorithm>
#include <cstring>

#include "backend/cpu/run/instruction_set.h"
#include "backend/cpu/run/vectors.h"
#include "device/tile.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/run/vector_bytes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backend/cpu/run/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<uint8_t, decltype(kInts)> kBytes;
constexpr hn::Repartition<int16_t, decltype(kInts)> kShorts;
using Bytes = hn::Vec<decltype(kBytes)>;
using Shorts = hn::Vec<decltype(kShorts)>;
constexpr int kVectorBytes = 4 * kLanes;
constexpr int kQuadBytes = kQuadSteps * kPanelColumns;
// Where a packed row of Pairs has its odd steps.
constexpr int kOddSteps = kPackedPitch / 2;

/// How rows are packed. Without a dot product of bytes, they are centred and widened to 16 bits.
enum class Form : uint8_t { Pairs, UnsignedQuads, SignedQuads };

#if defined(__wasm_relaxed_simd__)
constexpr bool kMayHaveQuads = true;

HWY_INLINE Ints add_quads(Ints sums, Ints weights, Ints row) {
  return Ints{__builtin_wasm_relaxed_dot_i8x16_i7x16_add_s_i32x4(weights.raw, row.raw, sums.raw)};
}

// Beyond 7 bits, that instruction takes the row as signed or as unsigned, and may add two products in 16 bits.
HWY_INLINE bool is_exact_for(int code) {
  static const volatile auto least = static_cast<int32_t>(0x80808080);
  const Ints row = hn::BitCast(kInts, hn::Set(kBytes, static_cast<uint8_t>(code)));
  return hn::GetLane(add_quads(splat(0), splat(least), row)) == 4 * -128 * code;
}

const Form kForm = is_exact_for(-1) ? Form::SignedQuads : is_exact_for(255) ? Form::UnsignedQuads : Form::Pairs;
Form form() { return kForm; }

// This holds only for the call that asks: on ARM, V8's first code for a function overflows, and its optimised code not.
HWY_INLINE bool quads_overflow() { return !is_exact_for(kForm == Form::SignedQuads ? -128 : 255); }
#elif HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
constexpr bool kMayHaveQuads = true;

// Highway has VNNI only in targets that need much else, and not at all beside AVX2.
HWY_INLINE Ints add_quads(Ints sums, Ints weights, Ints row) {
#if HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(row.raw), "x"(weights.raw));
#else
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(row.raw), "v"(weights.raw));
#endif
  return sums;
}

Form form() { return has_vnni() ? Form::UnsignedQuads : Form::Pairs; }
constexpr bool quads_overflow() { return false; }
#else
constexpr bool kMayHaveQuads = false;
[[maybe_unused]] Ints add_quads(Ints sums, Ints weights, Ints row);
Form form() { return Form::Pairs; }
constexpr bool quads_overflow() { return false; }
#endif

HWY_INLINE Ints load_vector(const void* from) { return hn::LoadU(kInts, static_cast<const int32_t*>(from)); }
HWY_INLINE Ints splat_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return splat(word);
}
template <class Vector>
HWY_INLINE void store_vector(Vector value, void* to) {
  hn::StoreU(hn::BitCast(kInts, value), kInts, static_cast<int32_t*>(to));
}

HWY_INLINE Shorts odd_bytes(Shorts pairs) { return hn::ShiftRight<8>(pairs); }
HWY_INLINE Shorts even_bytes(Shorts pairs) { return odd_bytes(hn::ShiftLeft<8>(pairs)); }
HWY_INLINE Ints add_pairs(Ints sums, Shorts a, Ints b) {
  return sums + hn::WidenMulPairwiseAdd(kInts, a, hn::BitCast(kShorts, b));
}

// The sums of one block fill the registers: 32 with AVX-512 and on ARM, else 16.
constexpr int kBlockVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <bool kHasQuads>
constexpr int kBlockRows = kHasQuads ? 6 : 4;

// With `kAlternates`, a quad's even and odd products are taken apart, since one alone fits 16 bits.
template <bool kHasQuads, int kRows, int kVectors, bool kAlternates = !kHasQuads>
HWY_NOINLINE void multiply_block(const std::byte* left, int steps, const int8_t* right, size_t panel_stride,
                                 int32_t* out, int pitch, bool adds) {
  if constexpr (!kAlternates) {
    if (quads_overflow())
      return multiply_block<true, kRows, kVectors, true>(left, steps, right, panel_stride, out, pitch, adds);
  }
  Ints sums[kRows][kVectors];
  KILN_EACH(r, kRows) KILN_EACH(v, kVectors) sums[r][v] = splat(0);
  const auto weights_of = [&](int v) HWY_ATTR {
    return load_vector(right + v * kVectorBytes / kQuadBytes * panel_stride + v * kVectorBytes % kQuadBytes);
  };
  const std::byte* const end = left + steps;
#pragma clang loop unroll(disable)
  do {
    KILN_EACH(is_odd, kAlternates ? 2 : 1) {
      if constexpr (kHasQuads) {
        const Ints mask = splat(!kAlternates ? -1 : is_odd != 0 ? ~0xff00ff : 0xff00ff);
        Ints weights[kVectors];
        KILN_EACH(r, kRows) {
          const Ints row = splat_word(left + r * kPackedPitch);
          KILN_EACH(v, kVectors) {
            if (r == 0) weights[v] = hn::And(weights_of(v), mask);
            sums[r][v] = add_quads(sums[r][v], weights[v], row);
          }
        }
      } else {
        Shorts weights[kVectors];
        KILN_EACH(v, kVectors) weights[v] = (is_odd != 0 ? odd_bytes : even_bytes)(hn::BitCast(kShorts, weights_of(v)));
        KILN_EACH(r, kRows) {
          const Ints row = splat_word(left + r * kPackedPitch + is_odd * kOddSteps);
          KILN_EACH(v, kVectors) sums[r][v] = add_pairs(sums[r][v], weights[v], row);
        }
      }
    }
    right += kQuadBytes;
  } while ((left += kQuadSteps) != end);
  if (adds) KILN_EACH(r, kRows) KILN_EACH(v, kVectors) sums[r][v] += load_vector(out + r * pitch + v * kLanes);
  KILN_EACH(r, kRows) KILN_EACH(v, kVectors) store_vector(sums[r][v], out + r * pitch + v * kLanes);
}

struct Problem {
  const std::byte* left;
  int steps;
  const BytePanels& right;
  int32_t* out;
  int pitch;
  bool adds;
};

// Takes the rows from `top` to `bottom` through all columns from `column` on, in blocks as wide as still fit.
template <bool kHasQuads, int kRows, int kVectors>
void multiply_rows(const Problem& problem, int top, int bottom, int column) {
  const auto& [left, steps, right, out, pitch, adds] = problem;
  for (; right.columns - column > (kVectors - 1) * kLanes; column += kVectors * kLanes) {
    const int8_t* first = right.first + column / kPanelColumns * right.stride + column % kPanelColumns * kQuadSteps;
    for (int row = top; row < bottom; row += kRows) {
      multiply_block<kHasQuads, kRows, kVectors>(left + row * kPackedPitch, steps, first, right.stride,
                                                 out + row * pitch + column, pitch, adds);
    }
  }
  if constexpr (kVectors > 1) multiply_rows<kHasQuads, kRows, kVectors / 2>(problem, top, bottom, column);
}

// A row or two are left over more cheaply than padded to a block.
template <bool kHasQuads>
void multiply_all(const Problem& problem, int rows) {
  constexpr int kRows = kBlockRows<kHasQuads>;
  static_assert(kRowGroup % kRows == 0);
  const int rest = rows % kRows <= 2 ? rows % kRows : 0;
  if (rows > rest) multiply_rows<kHasQuads, kRows, kBlockVectors>(problem, 0, rows - rest, 0);
  if (rest == 2) multiply_rows<kHasQuads, 2, 4>(problem, rows - rest, rows, 0);
  if (rest == 1) multiply_rows<kHasQuads, 1, 4>(problem, rows - rest, rows, 0);
}

// Each store may run into the next tap's place, before that is written.
template <bool kHasQuads>
void pack_all(const ByteRows& rows, bool packs_signed, std::byte* packed, int32_t* zeros) {
  const RowTable table = rows.table;
  const int shift = rows.is_signed == packs_signed ? 0 : packs_signed ? -128 : 128;
  const Bytes flip = hn::Set(kBytes, static_cast<uint8_t>(shift));
  const int whole = (table.depth - 1) / kVectorBytes * kVectorBytes;
  const auto is_in_tail = hn::FirstN(kBytes, table.depth - whole);
  const int padded_depth = (table.depth + kQuadSteps - 1) / kQuadSteps * kQuadSteps;
  for (int row = 0; row < table.rows; ++row) {
    const Bytes zero = hn::Set(kBytes, static_cast<uint8_t>(rows.zeros[row]));
    const Shorts centre = hn::Set(kShorts, static_cast<int16_t>(rows.zeros[row] + shift));
    zeros[row] = kHasQuads ? rows.zeros[row] + shift : 0;
    const auto put = [&](Bytes codes, std::byte* to) HWY_ATTR {
      const Shorts pairs = hn::BitCast(kShorts, hn::Xor(codes, flip));
      if constexpr (kHasQuads) return store_vector(pairs, to);
      store_vector(even_bytes(pairs) - centre, to);
      store_vector(odd_bytes(pairs) - centre, to + kOddSteps);
    };
    std::byte* to = packed + row * kPackedPitch;
    for (int tap = 0; tap < table.taps; ++tap, to += padded_depth) {
      const auto* from = reinterpret_cast<const uint8_t*>(table.starts[tap * table.pitch + row]);
      if (from == rows.padding) {
        for (int i = 0; i <= whole; i += kVectorBytes) put(zero, to + i);
        continue;
      }
#pragma clang loop unroll(disable)
      for (int i = 0; i < whole; i += kVectorBytes) put(hn::LoadU(kBytes, from + i), to + i);
      put(hn::IfThenElse(is_in_tail, hn::LoadU(kBytes, from + whole), zero), to + whole);
    }
  }
}

}  // namespace

void pack_rows(const ByteRows& rows, std::byte* packed, int32_t* zeros) {
  if constexpr (kMayHaveQuads) {
    if (const Form wanted = form(); wanted != Form::Pairs)
      return pack_all<true>(rows, wanted == Form::SignedQuads, packed, zeros);
  }
  pack_all<false>(rows, true, packed, zeros);
}

void pack_ones(std::byte* packed, int steps) {
  const Ints ones = splat(form() == Form::Pairs ? 0x10001 : 0x1010101);
  for (int i = 0; i < steps; i += kVectorBytes) {
    store_vector(ones, packed + i);
    store_vector(ones, packed + kOddSteps + i);
  }
}

void add_row_sums(const std::byte* packed, int rows, int steps, int32_t* sums) {
  const bool has_quads = form() != Form::Pairs;
  for (int row = 0; row < rows; ++row, packed += kPackedPitch) {
    Ints total = splat(0);
    for (int i = 0; i < steps; i += kVectorBytes) {
      const auto is_real = hn::FirstN(kInts, (steps - i) / kQuadSteps);
      const Ints first = hn::IfThenElseZero(is_real, load_vector(packed + i));
      if constexpr (kMayHaveQuads) {
        if (has_quads) total = add_quads(total, splat(0x1010101), first);
      }
      if (has_quads) continue;
      const Ints second = hn::IfThenElseZero(is_real, load_vector(packed + kOddSteps + i));
      total = add_pairs(total, hn::BitCast(kShorts, first) + hn::BitCast(kShorts, second), splat(0x10001));
    }
    sums[row] = static_cast<int32_t>(static_cast<uint32_t>(sums[row]) + hn::ReduceSum(kInts, total));
  }
}

void pack_quads(const int32_t* codes, int steps, int8_t* panel) {
  for (int step = 0; step < steps; step += kQuadSteps, codes += kQuadBytes, panel += kQuadBytes) {
    KILN_EACH(v, kPanelColumns / kLanes) {
      Ints quads = splat(0);
      KILN_EACH(i, kQuadSteps) {
        const Ints code = hn::And(load_vector(codes + i * kPanelColumns + v * kLanes), splat(255));
        quads = hn::Or(quads, hn::ShiftLeftSame(code, 8 * i));
      }
      store_vector(quads, panel + v * kVectorBytes);
    }
  }
}

void multiply_bytes(const std::byte* packed, int rows, int steps, const BytePanels& right, int32_t* out, int pitch,
                    bool adds) {
  const Problem problem{packed, steps, right, out, pitch, adds};
  if constexpr (kMayHaveQuads) {
    if (form() != Form::Pairs) return multiply_all<true>(problem, rows);
  }
  multiply_all<false>(problem, rows);
}

void subtract_outer_product(int32_t* sums, int rows, int pitch, const int32_t* down, const int32_t* across) {
  for (int row = 0; row < rows; ++row, sums += pitch) {
    const Ints factor = splat(down[row]);
    for (int i = 0; i < pitch; i += kLanes)
      store_vector(load_vector(sums + i) - factor * load_vector(across + i), sums + i);
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void pack_rows(const ByteRows& rows, std::byte* packed, int32_t* zeros) { KILN_BEST(pack_rows)(rows, packed, zeros); }
void pack_ones(std::byte* packed, int steps) { KILN_BEST(pack_ones)(packed, steps); }
void add_row_sums(const std::byte* packed, int rows, int steps, int32_t* sums) {
  KILN_BEST(add_row_sums)(packed, rows, steps, sums);
}
void pack_quads(const int32_t* codes, int steps, int8_t* panel) { KILN_BEST(pack_quads)(codes, steps, panel); }
void multiply_bytes(const std::byte* packed, int rows, int steps, const BytePanels& right, int32_t* out, int pitch,
                    bool adds) {
  KILN_BEST(multiply_bytes)(packed, rows, steps, right, out, pitch, adds);
}
void subtract_outer_product(int32_t* sums, int rows, int pitch, const int32_t* down, const int32_t* across) {
  KILN_BEST(subtract_outer_product)(sums, rows, pitch, down, across);
}

}  // namespace kiln::cpu
#endif
