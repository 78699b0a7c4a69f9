#pragma once

#include "backend/cpu/run/machine.h"
#include "backend/cpu/run/team.h"

// A routine cuts a call into tasks, and is made anew by each thread that takes some.
namespace kiln::cpu {

/// Without `tasks`, each of these only says how many there are. The machine has begun the call.
int run_tiles(Machine& machine, Team::Tasks* tasks);
int run_product(Machine& machine, Team::Tasks* tasks);
int run_byte_product(Machine& machine, Team::Tasks* tasks);
int run_window(Machine& machine, Team::Tasks* tasks);
int run_attention(Machine& machine, Team::Tasks* tasks);
/// For a Suppress too. The machine has reserved room_to_sort().
int run_sort(Machine& machine, Team::Tasks* tasks);
size_t room_to_sort(const Call& call);

inline int divide_up(int count, int size) { return count == 0 ? 0 : (count - 1) / size + 1; }
inline int round_up(int count, int size) { return divide_up(count, size) * size; }

/// A side of a problem, cut into pieces of one size.
struct Cut {
  Cut() = default;
  /// Into as few as keep them within `most`, a multiple of `unit`, and as small a multiple as then suffices.
  Cut(int whole, int most, int unit = 1)
      : whole(whole),
        size(whole == 0 ? unit : round_up(divide_up(whole, divide_up(whole, most)), unit)),
        count(divide_up(whole, size)) {}

  int first(int piece) const { return piece * size; }
  int length(int piece) const { return std::min(size, whole - first(piece)); }

  int whole = 0;
  int size = 1;
  int count = 0;
};

/// Numbers the tiles of a call, with outer positions slowest.
struct Tiling {
  int outers = 1;
  Cut rows;
  Cut columns;
  bool has_rows_fastest = false;

  int count() const { return outers * rows.count * columns.count; }
  Tile operator[](int task) const {
    const int inner = task % (rows.count * columns.count);
    const int row = has_rows_fastest ? inner % rows.count : inner / columns.count;
    const int column = has_rows_fastest ? inner / rows.count : inner % columns.count;
    return {task / (rows.count * columns.count), rows.first(row), rows.length(row), columns.first(column),
            columns.length(column)};
  }
  /// Calls `run` with each tile that this thread gets.
  template <class Run>
  int take(Team::Tasks* tasks, Run run) const {
    for (int task = 0; tasks != nullptr && (task = tasks->next()) >= 0;) run((*this)[task]);
    return count();
  }
};

/// The tiles of a product whose sums have this many steps, each of at most kMostProductRows by kMostProductColumns.
Tiling product_tiling(Machine& machine, int steps);
constexpr int kMostProductRows = 192;
constexpr int kMostProductColumns = 256;

/// The rows of `tile` for some taps, from where they lie or else computed into `room`, where the taps are side by side
/// and so count as one. The table is written to `starts`. Rows that are padding last until the next such call.
RowTable rows_of(Machine& machine, const Operand& operand, const Tile& tile, int first_tap, int taps, float* room,
                 const float** starts);

}  // namespace kiln::cpu
