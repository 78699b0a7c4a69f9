#include "backend/cpu/run/memory.h"

#include <algorithm>
#include <atomic>

namespace kiln::cpu {
namespace {

template <class Stored>
struct Whole {
  using Lane = std::conditional_t<sizeof(Stored) == 8, uint64_t, uint32_t>;
  static Lane read(const std::byte* data, size_t at) { return reinterpret_cast<const Stored*>(data)[at]; }
  static void write(std::byte* data, size_t at, Lane value) {
    reinterpret_cast<Stored*>(data)[at] = static_cast<Stored>(value);
  }
  static void write_run(std::byte* __restrict data, size_t at, const Lane* __restrict values, size_t count) {
    for (size_t i = 0; i < count; ++i) write(data, at + i, values[i]);
  }
};

template <int kBits>
struct Packed {
  using Lane = uint32_t;
  static constexpr size_t kPerByte = 8 / kBits;
  static constexpr Lane kMask = (1 << kBits) - 1;
  static Lane read(const std::byte* data, size_t at) {
    return (std::to_integer<Lane>(data[at / kPerByte]) >> (at % kPerByte * kBits)) & kMask;
  }
  // Another thread may own the rest of the byte.
  static void write(std::byte* data, size_t at, Lane value) {
    const std::atomic_ref byte(reinterpret_cast<uint8_t*>(data)[at / kPerByte]);
    const size_t shift = at % kPerByte * kBits;
    byte.fetch_and(~(kMask << shift), std::memory_order_relaxed);
    byte.fetch_or((value & kMask) << shift, std::memory_order_relaxed);
  }
  static void write_run(std::byte* data, size_t at, const Lane* values, size_t count) {
    for (; count > 0 && at % kPerByte != 0; --count) write(data, at++, *values++);
    for (; count >= kPerByte; count -= kPerByte, at += kPerByte) {
      Lane byte = 0;
      for (size_t i = 0; i < kPerByte; ++i) byte |= (*values++ & kMask) << (i * kBits);
      data[at / kPerByte] = static_cast<std::byte>(byte);
    }
    for (; count > 0; --count) write(data, at++, *values++);
  }
};

template <class Use>
void with_format(int bits, Use use) {
  switch (bits) {
    case 2: return use(Packed<2>());
    case 4: return use(Packed<4>());
    case 8: return use(Whole<uint8_t>());
    case 16: return use(Whole<uint16_t>());
    case 32: return use(Whole<uint32_t>());
    default: return use(Whole<uint64_t>());
  }
}

bool is_inside(const Elements& buffer, int64_t least, int64_t most) { return least >= 0 && most < buffer.count; }

bool is_inside(const Elements& buffer, const Grid& grid) {
  return is_inside(buffer, grid.base + grid.rows.min + grid.columns.min, grid.base + grid.rows.max + grid.columns.max);
}

template <class Format>
void read_row(const Elements& buffer, uint32_t start, const Offsets columns, typename Format::Lane* __restrict out) {
  const std::byte* __restrict data = buffer.data;
  const auto wide_start = int64_t{static_cast<int32_t>(start)};
  if (!is_inside(buffer, wide_start + columns.min, wide_start + columns.max)) {
    for (int i = 0; i < columns.count; ++i)
      out[i] = start + columns[i] < buffer.count ? Format::read(data, start + columns[i]) : 0;
  } else if (columns.table != nullptr) {
#pragma clang loop unroll_count(4) vectorize(disable)
    for (int i = 0; i < columns.count; ++i) out[i] = Format::read(data, start + columns.table[i]);
  } else if (columns.stride == 1) {
    const size_t first = start + columns.first;
    for (int i = 0; i < columns.count; ++i) out[i] = Format::read(data, first + i);
  } else {
    uint32_t at = start + columns.first;
#pragma clang loop unroll_count(4) vectorize(disable)
    for (int i = 0; i < columns.count; ++i, at += columns.stride) out[i] = Format::read(data, at);
  }
}

template <class Format>
void write_row(const Elements buffer, uint32_t start, const Offsets columns, const typename Format::Lane* values) {
  const auto wide_start = int64_t{static_cast<int32_t>(start)};
  if (columns.has_stride(1) && is_inside(buffer, wide_start + columns.min, wide_start + columns.max)) {
    return Format::write_run(buffer.data, start + columns.first, values, columns.count);
  }
  for (int i = 0; i < columns.count; ++i) {
    if (const uint32_t at = start + columns[i]; at < buffer.count) Format::write(buffer.data, at, values[i]);
  }
}

// One row for a whole tile that is contiguous.
Offsets run_of(const Grid& grid) {
  const int count = grid.rows.count * grid.columns.count;
  const int32_t first = grid.rows.first + grid.columns.first;
  return {.first = first, .stride = 1, .count = count, .min = first, .max = int64_t{first} + count - 1};
}

}  // namespace

const void* load_tile(const Elements& buffer, const Grid& grid, void* out) {
  const auto& [base, rows, columns] = grid;
  const bool has_runs = columns.has_stride(1) && is_inside(buffer, grid) && !buffer.is_changing;
  const bool is_one_run = has_runs && rows.has_stride(columns.count);
  if (is_one_run && buffer.bits >= 32)
    return buffer.data + static_cast<size_t>(base + rows.min + columns.min) * (buffer.bits / 8);
  if (has_runs && buffer.bits == 32) {
    read_rows(out, reinterpret_cast<const uint32_t*>(buffer.data) + (base + columns.min), rows, columns.count);
    return out;
  }
  with_format(buffer.bits, [&]<class Format>(Format) {
    auto* lanes = static_cast<Format::Lane*>(out);
    if (is_one_run) return read_row<Format>(buffer, base, run_of(grid), lanes);
    for (int row = 0; row < rows.count; ++row)
      read_row<Format>(buffer, base + rows[row], columns, lanes + row * columns.count);
  });
  return out;
}

void store_tile(const Elements& buffer, const Grid& grid, const void* tile, int pitch) {
  const auto& [base, rows, columns] = grid;
  const bool has_runs = columns.has_stride(1) && is_inside(buffer, grid);
  if (has_runs && rows.count > 1 && rows.has_stride(columns.count) && pitch == columns.count) {
    return store_tile(buffer, {base, {}, run_of(grid)}, tile, 0);
  }
  if (has_runs && buffer.bits == 32) {
    return write_rows(reinterpret_cast<uint32_t*>(buffer.data) + (base + columns.min), rows, tile, pitch,
                      columns.count);
  }
  with_format(buffer.bits, [&]<class Format>(Format) {
    const auto* lanes = static_cast<const Format::Lane*>(tile);
    for (int row = 0; row < rows.count; ++row)
      write_row<Format>(buffer, base + rows[row], columns, lanes + row * pitch);
  });
}

Offsets part_of(const Offsets& offsets, int first, int end) {
  if (offsets.table != nullptr) return classify_offsets(offsets.table + first, end - first);
  const int64_t start = static_cast<int32_t>(offsets[first]);
  const int64_t last = start + int64_t{offsets.stride} * (end - 1 - first);
  return {nullptr,     static_cast<int32_t>(start), offsets.stride,
          end - first, std::min(start, last),       std::max(start, last)};
}

}  // namespace kiln::cpu
