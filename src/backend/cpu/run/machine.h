#pragma once

#include <memory>

#include "backend/cpu/run/memory.h"

namespace kiln::cpu {

/// A Program with the loop of each instruction looked up.
struct Linked : Program {
  explicit Linked(Program program);

  struct Functions {
    Operation operation = nullptr;
    RowReduction reduction = nullptr;
    /// Of the instruction's `dtype`. A Scatter that combines also converts it.
    int bits = 0;
    Operation decode = nullptr;
    Operation encode = nullptr;
  };
  std::vector<Functions> functions;
};

/// One run of a program.
struct Call {
  const Linked* program = nullptr;
  const int32_t* uniforms = nullptr;
  std::span<const std::span<std::byte>> buffers;
  int threads = 1;
};

/// A position of each Level, and how far the first two go on.
struct Tile {
  int outer = 0;
  int row = 0;
  int rows = 1;
  int column = 0;
  int columns = 1;
  int step = 0;
};

/// The arrays in which routines keep their blocks of operands and sums. Sizes count elements.
struct Scratch {
  static constexpr int kRows = 256 << 10;
  static constexpr int kPanels = 512 << 10;
  static constexpr int kSums = 64 << 10;
  static constexpr int kStarts = 32 << 10;
  static constexpr int kLongestRow = 16 << 10;
  template <class T, int kCount>
  struct alignas(64) Array : std::array<T, kCount + kSlackBytes / sizeof(T)> {};

  Array<float, kRows> rows;
  Array<float, kRows / 2> more_rows;
  Array<float, kPanels> panels;
  Array<float, kSums> sums;
  Array<float, kSums> more_sums;
  Array<float, kSums> queries;
  Array<const float*, kStarts> starts;
  Array<float, kLongestRow> fill;
};

/// One thread's interpreter. Only its constructor and reserve() allocate, since a browser's workers must not.
class Machine {
 public:
  Machine() : scratch_(new Scratch) {}

  void reserve(const Program& program, size_t room_bytes);
  void begin(const Call& call);

  const Call& call() const { return call_; }
  const Header& header() const { return call_.program->header; }
  Scratch& scratch() { return *scratch_; }
  /// For what grows with a call's sizes.
  std::byte* room() { return reinterpret_cast<std::byte*>(room_.data()); }
  template <class T>
  const T* values(Register value) const {
    return static_cast<const T*>(values_[value]);
  }
  /// A uniform count, or 1 for none.
  int count(Register value) const { return value == 0 ? 1 : *values<int32_t>(value); }

  /// What the blocks that run next are given: the matrix whose first element is at the first row and column of their
  /// tile. For a Slot of rows alone, the pitch is 1.
  void give(Slot slot, const float* first, int pitch) { given_[slot] = {first, pitch}; }

  /// The tile has at most kTileElements, unless no instruction spans both its sides.
  void run(const Block& block, const Tile& tile);
  /// Runs a block over a tile of any size. With `out`, its value goes there, in rows `pitch` apart.
  void sweep(const Block& block, const Tile& tile, float* out = nullptr, int pitch = 0);

 private:
  struct Given {
    const float* first = nullptr;
    int pitch = 0;
  };
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  const void* execute(Register id, const Tile& tile, void* address, int count);
  Elements elements_of(Register id) const;
  const Offsets& offsets(Register value) const;
  void store(Register id, const Tile& tile);
  void scatter(Register id, int count);
  const void* fold_rows(Register id, const Tile& tile, void* address);

  Call call_;
  std::unique_ptr<Scratch> scratch_;
  std::vector<Line> registers_;
  std::vector<Line> room_;
  /// Where each Register's value is, with the uniforms before the middle.
  std::vector<const void*> places_;
  const void** values_ = nullptr;
  /// The tile that each block last ran on, by its first instruction. No rows stand for none.
  std::vector<Tile> previous_;
  std::array<Given, kSlots> given_;
};

}  // namespace kiln::cpu
