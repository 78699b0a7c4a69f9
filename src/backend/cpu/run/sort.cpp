// The least keys of each row in order, and greedy selection among them.
#include <algorithm>
#include <functional>
#include <limits>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

// Keys are compared with the cutoff this many at a time, in vectors.
constexpr int kRun = 32;
// Where more than a few keys and more than one in this many are wanted, partitioning all is faster than a heap.
constexpr int kSparse = 16;
constexpr int kFew = 4;
// The candidates that are tried together, and how many of them may be beyond what is still wanted.
constexpr int kBatch = 32;
constexpr int kSpare = 8;

// A thread's room holds entries, and then results.
struct Sizes {
  explicit Sizes(const Call& call)
      : suppresses(call.program->header.routine == Routine::Suppress),
        has_wide_keys(call.program->header.has_wide_keys != 0),
        length(call.uniforms[~call.program->header.columns]),
        limit(call.uniforms[~call.program->header.depth]),
        entries(suppresses || limit > std::max(length / kSparse, kFew) ? length : limit) {}

  size_t entry_bytes() const { return static_cast<size_t>(entries) * (has_wide_keys ? 16 : 8); }
  size_t bytes() const { return entry_bytes() + sizeof(int32_t) * (size_t{kTileElements} + limit) + kSlackBytes; }

  bool suppresses;
  bool has_wide_keys;
  int length;
  int limit;
  int entries;
};

// An Entry has a key above a position, so that one comparison gives the stable order.
template <class Key, class Entry>
class Sorter {
 public:
  Sorter(Machine& machine, const Sizes& sizes)
      : machine_(machine),
        header_(machine.header()),
        sizes_(sizes),
        entries_(reinterpret_cast<Entry*>(machine.room())),
        results_(reinterpret_cast<int32_t*>(machine.room() + sizes.entry_bytes())) {}

  // The tile has one row, or whole ones.
  void run(Tile tile) {
    int count = sizes_.limit;
    for (int row = 0; row < tile.rows; ++row) {
      taken_ = 0;
      cutoff_ = std::numeric_limits<Key>::max();
      for (tile.column = 0; tile.column < sizes_.length; tile.column += tile.columns) {
        tile.columns = std::min(sizes_.length - tile.column, kTileElements);
        if (row == 0) machine_.run(header_.left.block, tile);
        take(machine_.values<Key>(header_.left.block.value) + row * tile.columns, tile.column, tile.columns);
      }
      if (sizes_.suppresses) {
        results_[0] = suppress(tile.row, results_ + 1);
        count = 1 + results_[0];
      } else {
        sort(results_ + row * count);
      }
    }
    give(kResult, results_, count);
    machine_.sweep(header_.finish, {.row = tile.row, .rows = tile.rows, .columns = count});
  }

 private:
  static Entry entry_of(Key key, int position) { return Entry{key} << 32 | position; }
  static int32_t position_of(Entry entry) { return static_cast<int32_t>(entry); }

  void give(Slot slot, const int32_t* values, int pitch = 1) {
    machine_.give(slot, reinterpret_cast<const float*>(values), pitch);
  }

  void take(const Key* keys, int first, int count) {
    int at = 0;
    if (!sizes_.suppresses) {
      at = std::min(count, sizes_.entries - taken_);
      for (int i = 0; i < at; ++i) entries_[taken_ + i] = entry_of(keys[i], first + i);
      taken_ += at;
      if (at > 0 && taken_ == sizes_.entries && taken_ < sizes_.length) {
        std::make_heap(entries_, entries_ + taken_);
        cutoff_ = static_cast<Key>(entries_[0] >> 32);
      }
    }
    for (; at < count; at += kRun) {
      int below = 0;
      for (int i = 0; i < kRun; ++i) below |= keys[at + i] < cutoff_ ? -1 : 0;
      if (below == 0) continue;
      for (int i = at; i < std::min(at + kRun, count); ++i) {
        if (keys[i] < cutoff_) admit(entry_of(keys[i], first + i));
      }
    }
  }

  // Once the room is full, an entry replaces the greatest.
  void admit(Entry entry) {
    if (taken_ < sizes_.entries) {
      entries_[taken_++] = entry;
      return;
    }
    int hole = 0;
    for (int child = 1; child < taken_; child = 2 * hole + 1) {
      child += child + 1 < taken_ && entries_[child] < entries_[child + 1] ? 1 : 0;
      if (entries_[child] < entry) break;
      entries_[std::exchange(hole, child)] = entries_[child];
    }
    entries_[hole] = entry;
    cutoff_ = static_cast<Key>(entries_[0] >> 32);
  }

  void sort(int32_t* positions) {
    Entry* const end = entries_ + sizes_.limit;
    std::nth_element(entries_, end, entries_ + taken_);
    std::sort(entries_, end);
    std::transform(entries_, end, positions, position_of);
  }

  // For each candidate, a flag for each of the earlier positions.
  const int32_t* conflicts(int row, const int32_t* candidates, int count, const int32_t* earlier, int columns) {
    const Block& block = header_.keys.block;
    give(kTotal, candidates);
    give(kPeak, earlier);
    machine_.run(block, {.outer = row, .rows = count, .columns = columns});
    return machine_.values<int32_t>(block.value);
  }

  // Returns how many it has kept. A heap orders only as many candidates as are tried.
  int suppress(int row, int32_t* kept) {
    std::make_heap(entries_, entries_ + taken_, std::greater());
    std::array<int32_t, kBatch + kSlackBytes / sizeof(int32_t)> batch{};
    int total = 0;
    while (taken_ > 0 && total < sizes_.limit) {
      int count = std::min({taken_, kBatch, sizes_.limit - total + kSpare});
      for (int i = 0; i < count; ++i) {
        batch[i] = position_of(entries_[0]);
        std::pop_heap(entries_, entries_ + taken_--, std::greater());
      }
      for (int first = 0, columns = 0; first < total && count > 0; first += columns) {
        columns = std::min(total - first, kTileElements / count);
        const int32_t* flags = conflicts(row, batch.data(), count, kept + first, columns);
        for (int i = 0, tried = std::exchange(count, 0); i < tried; ++i) {
          int32_t is_struck = 0;
          for (int j = 0; j < columns; ++j) is_struck |= flags[i * columns + j];
          if (is_struck == 0) batch[count++] = batch[i];
        }
      }
      if (count == 0) continue;
      const int32_t* flags = conflicts(row, batch.data(), count, batch.data(), count);
      std::array<int32_t, kBatch> keeps{};
      for (int i = 0; i < count && total < sizes_.limit; ++i) {
        int32_t is_struck = 0;
        for (int j = 0; j < kBatch; ++j) is_struck |= flags[i * count + j] & keeps[j];
        keeps[i] = ~is_struck;
        if (is_struck == 0) kept[total++] = batch[i];
      }
    }
    return total;
  }

  Machine& machine_;
  const Header& header_;
  Sizes sizes_;
  Entry* entries_;
  int32_t* results_;
  int taken_ = 0;
  // Only lesser keys are admitted.
  Key cutoff_ = 0;
};

}  // namespace

size_t room_to_sort(const Call& call) { return Sizes(call).bytes(); }

int run_sort(Machine& machine, Team::Tasks* tasks) {
  const Sizes sizes(machine.call());
  if (sizes.limit == 0 && !sizes.suppresses) return 0;
  const int together = sizes.suppresses ? 1 : std::max(kTileElements / sizes.length, 1);
  return Tiling{1, Cut(machine.count(machine.header().rows), together), Cut(1, 1)}.take(tasks, [&](const Tile& tile) {
    if (sizes.has_wide_keys) {
      Sorter<int64_t, __int128_t>(machine, sizes).run(tile);
    } else {
      Sorter<int32_t, int64_t>(machine, sizes).run(tile);
    }
  });
}

}  // namespace kiln::cpu
