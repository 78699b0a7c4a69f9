#include <algorithm>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

// Few rows are near a border, so most are done with after one comparison.
void pad_rows(const int32_t* row_limits, const int32_t* tap_limits, const RowTable& table, const float* fill,
              const float** starts) {
  const int64_t tightest = classify_offsets(tap_limits, table.taps).max;
  if (classify_offsets(row_limits, table.rows).max + tightest < 0) return;
  for (int row = 0; row < table.rows; ++row) {
    const int64_t limit = row_limits[row];
    if (limit + tightest < 0) continue;
    for (int tap = 0; tap < table.taps; ++tap) {
      if (limit + tap_limits[tap] >= 0) starts[tap * table.pitch + row] = fill;
    }
  }
}

void find_in_place(Machine& machine, const Operand& operand, const Tile& tile, int first_tap, const RowTable& table,
                   const float** starts) {
  machine.run(operand.block, {tile.outer, tile.row, tile.rows, first_tap, table.taps});
  const int shift = operand.dtype == static_cast<int32_t>(DType::Float32) ? 2 : 0;
  const int32_t* row_offsets = machine.values<int32_t>(operand.row_offsets);
  for (int tap = 0; tap < table.taps; ++tap) {
    // As a number, since a row that is padding may start anywhere.
    const uintptr_t base =
        reinterpret_cast<uintptr_t>(machine.call().buffers[operand.buffer].data()) +
        ((static_cast<uintptr_t>(machine.values<int32_t>(operand.tap_offsets)[tap]) + tile.column) << shift);
    fill_addresses(starts + tap * table.pitch, base, row_offsets, shift, tile.rows);
  }
  if (operand.limit_count == 0) return;
  float* fill = machine.scratch().fill.data();
  if (operand.fill != 0) repeat_values(fill, machine.values<float>(operand.fill), 1, tile.columns);
  for (int i = 0; i < operand.limit_count; ++i) {
    pad_rows(machine.values<int32_t>(operand.row_limits[i]), machine.values<int32_t>(operand.tap_limits[i]), table,
             fill, starts);
  }
}

}  // namespace

RowTable rows_of(Machine& machine, const Operand& operand, const Tile& tile, int first_tap, int taps, float* room,
                 const float** starts) {
  RowTable table{starts, round_up(tile.rows, kRowGroup), tile.rows, taps, tile.columns};
  if (operand.buffer >= 0) {
    find_in_place(machine, operand, tile, first_tap, table, starts);
  } else {
    table.depth *= std::exchange(table.taps, 1);
    Tile part = tile;
    for (int tap = 0; tap < taps; ++tap) {
      part.step = first_tap + tap;
      machine.sweep(operand.block, part, room + tap * tile.columns, table.depth);
    }
    for (int row = 0; row < tile.rows; ++row) starts[row] = room + row * table.depth;
  }
  for (int tap = 0; tap < table.taps && tile.rows < table.pitch; ++tap, starts += table.pitch)
    std::fill(starts + tile.rows, starts + table.pitch, starts[0]);
  return table;
}

}  // namespace kiln::cpu
