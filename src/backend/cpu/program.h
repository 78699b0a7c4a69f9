#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ir/expr/expr.h"

// A kernel as the CPU runs it: `lower/` writes it and `run/` reads it, in a browser from two different modules.
//
// Formulas are computed a tile at a time, one operation after the other, so that each is a short vector loop over data
// in the first-level cache. A kernel's Vars are dealt out to four levels, each of which counts through its Vars in
// row-major order. A tile has one position of the levels Outer and Step, and a range of the levels Row and Column.
namespace kiln::cpu {

/// The most elements of a tile, and of one of its rows or columns.
constexpr int kTileElements = 1024;
/// Vector loops may read this many bytes past any buffer, and write as many past any scratch array.
constexpr int kSlackBytes = 256;

enum Level : uint8_t { kRow, kColumn, kOuter, kStep };

/// The bits say what a value varies along within a tile. Its elements are dense, with rows outermost.
enum Span : uint8_t { kScalar = 0, kRows = 1 << kRow, kColumns = 1 << kColumn, kTile = kRows | kColumns };

/// Beside a bit for each Level that has moved, what makes an instruction run again. Otherwise its last result stands.
enum Change : uint8_t { kResized = 16, kAlways = 32 };

/// An instruction's number, or `~word` for a uniform, or 0 for none. Bools are 32 bits, all equal. Index is 32 bits.
using Register = int32_t;

enum class Code : uint8_t {
  Apply,      // `op` of the operands, which have the type `from`
  MulAdd,     // a * b + c
  Clamp,      // min(max(a, b), c), where b and c are scalars and no NaN
  Quantise,   // the code of type `dtype` nearest to `op` of a and b, plus the scalar c; 0 for NaN
  Decode,     // the value of a `dtype` of fewer than 32 bits, from those bits
  Encode,     // and back
  Digit,      // position / a % b, for the positions of the level `index`
  Given,      // what the routine has put in its Slot `index`
  Broadcast,  // a, which has the span `index`, repeated over a larger one
  Offsets,    // the Offsets that a holds
  Ramp,       // the Offsets position * a, for the positions of the level that is its span
  Load,       // the bits at a + b[row] + c[column] in buffer `index`, where b and c are Offsets or none
  Gather,     // the bits at a
  Store,      // puts the bits d where Load would read, if e is none or true; e has the span `guard`
  Scatter,    // puts the value b at a, if c is none or true. Unless `op` is Const, it is combined with what is there
  Fold,       // the tile a, reduced by `op` to the span
  Scan,       // likewise each row's running result, which goes on from b and leaves its end there
};

enum Slot : uint8_t { kResult, kTotal, kPeak, kScore, kSlots };

struct Instruction {
  Code code = Code::Apply;
  Op op = Op::Const;
  Type type = Type::Index;
  Type from = Type::Index;
  DType dtype = DType::Float32;
  Span span = kScalar;
  uint8_t changes = 0;
  /// For operations, a bit for each operand that is a scalar. For a Store, a Span. For a load, whether the kernel
  /// writes that buffer too.
  uint8_t guard = 0;
  int32_t index = 0;
  /// Where its result goes, in bytes into the thread's registers.
  int32_t address = 0;
  std::array<Register, 5> operands{};
};

/// A range of instructions, and the result that its routine reads.
struct Block {
  int32_t first = 0;
  int32_t end = 0;
  Register value = 0;
};

/// A loop within a tile. A count of none leaves that level to the kernel.
struct Loop {
  Block start;
  Block turn;
  Register steps = 0;
  Register rows = 0;
  Register columns = 0;
};

/// A matrix of float32 or of bytes, or one for each tap of a window.
struct Operand {
  static constexpr int kMostLimits = 8;
  /// Where `buffer` is negative, the elements, with taps as the level Step.
  Block block;

  /// Otherwise they are read in place. The block then has taps as its columns, and gives the registers below. A row
  /// starts at the sum of its two offsets, unless a sum of two limits is not negative: it is then all `fill`.
  int32_t buffer = -1;
  Register row_offsets = 0;
  Register tap_offsets = 0;
  int32_t limit_count = 0;
  std::array<Register, kMostLimits> row_limits{};
  std::array<Register, kMostLimits> tap_limits{};
  Register fill = 0;

  /// Bytes stand for their distance from the zero that this block gives for their row, and padding for none.
  int32_t dtype = static_cast<int32_t>(DType::Float32);
  Block zeros;
};

/// The right side of a product, whose rows are the steps.
struct Weights {
  /// Where `buffer` is negative, the elements. Otherwise the position of the first.
  Block block;
  /// They lie there in panels of kPanelColumns, this far apart.
  int32_t buffer = -1;
  int32_t dtype = 0;
  Register panel_stride = 0;
  /// For integers: a weight is (code - zero) * scale. The rows of these two are groups of that many steps. A
  /// ByteProduct has at most one row of zeros, as integers.
  Register group = 0;
  Block zeros;
  Block scales;
  /// If it has a value, the 16 numbers that stand in for the codes of uint4, as a row.
  Block code_book;
};

enum class Routine : int32_t {
  Tiles,        // for each tile, the loops and then `finish`
  Product,      // `finish` is given the product of `left` and `weights`
  ByteProduct,  // likewise in int32. The weights are signed, in quads, and have their taps as the level Step
  Window,       // `finish` is given the taps of `left`, each times its row of `weights` if that has a value, reduced
  Attention,    // `left` has the queries, and the loops give the logits and the first and last visible key
  Sort,         // `left` has the keys, and `finish` is given the columns of the `depth` least of each row
  Suppress,     // likewise, without keys that are the greatest integer. `keys` gives the conflicts in the row Outer
                // between the columns in kTotal and the earlier ones in kPeak
  CopyRows,     // as wgsl/templates/copy_rows.wgsl
};

/// Counts are uniforms.
struct Header {
  Routine routine = Routine::Tiles;
  Register outers = 0;
  Register rows = 0;
  Register columns = 0;
  /// A sum has `taps` runs of `depth` steps. In an attention they are the keys and the size of a head.
  Register taps = 0;
  Register depth = 0;
  /// For Tiles, the most columns in one.
  int32_t widest = kTileElements;

  /// For a Window, whether it takes the maximum and not the sum.
  int32_t takes_maximum = 0;
  /// For a Sort or a Suppress, whether they have 64 bits.
  int32_t has_wide_keys = 0;
  Operand left;
  Operand keys;
  Operand values;
  Weights weights;
  Block finish;
  int32_t uniform_words = 0;
  int32_t register_bytes = 0;
};

struct Program {
  Header header;
  std::vector<Loop> loops;
  /// The first stands for none.
  std::vector<Instruction> instructions;
};

inline bool is_wide(Type type) { return type == Type::I64 || type == Type::U64 || type == Type::F64; }

/// Equal programs have equal bytes.
std::string encode(const Program& program);
Program decode(std::string_view bytes);

}  // namespace kiln::cpu
