#pragma once

#include "base/blob.h"
#include "ir/plan/kernel.h"

namespace kiln::plan {

enum class Role : uint8_t {
  Input,     // the caller's, dense and row-major
  Output,    // likewise
  Weight,    // uploaded once from `data`
  Prepared,  // written once, by kernels that run at load
  Scratch,   // lives in a slot that it shares with other buffers
  Cache,     // an input, and the output that it grows into
};

struct Buffer {
  Role role = Role::Scratch;
  DType dtype = DType::Float32;
  std::string name;
  /// A multiple of 16, and at least 16. Kernels may read, and write, all of it.
  Expr bytes;
  Blob data;
  int slot = -1;
  /// A page stands for the bytes of `whole` from `offset` on. No kernel uses a buffer that has pages.
  int whole = -1;
  int64_t offset = 0;
};

/// Buffer::bytes for this many elements.
inline Expr bytes_for(DType dtype, const Expr& count) { return max(ceil_div(count, 128 / bits_of(dtype)), 1) * 16; }

/// An input that grows in place into an output. Its buffer is `rows` rows, each with room for `steps * kStep` entries.
struct Cache {
  /// Keeps every row aligned for vectors.
  static constexpr int64_t kStep = 4;

  int buffer = -1;
  Expr rows;
  Expr entry_bytes;
  /// The entries in use before the run, and after it.
  Expr past;
  Expr length;
  /// A symbol that no guard uses, and that the executor supplies.
  Expr steps;
};

/// A fusion that the compiler considered and did not make.
struct Refusal {
  std::string node;
  std::string reason;
};

/// Constants up to this size are folded on the host, which therefore keeps them.
constexpr int64_t kMostFoldedElements = 4096;

/// How a weight follows from the Prepared buffers that it was packed into, so that it need not be kept beside them.
struct Inverse {
  Blob weight;
  DType dtype = DType::Float32;
  /// The one at position Var 0.
  Expr element;
  /// Whether it gives a float32 weight only as rounded to float16.
  bool is_rounded = false;
};

/// The flat result of compiling a graph. It holds for any symbol values that satisfy the graph's guards.
struct Plan {
  std::vector<Buffer> buffers;
  /// The buffer of each graph input and output. An output that is an input unchanged names that input's buffer, and
  /// two outputs may name one buffer.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Cache> caches;
  /// Run once, in order. They read only Weight and Prepared buffers, and use no symbols.
  std::vector<Kernel> load_kernels;
  std::vector<Kernel> kernels;
  std::vector<Inverse> inverses;
  /// A slot is as large as the largest buffer in it.
  int slot_count = 0;
  std::vector<Refusal> refusals;
};

/// The buffers and kernels as text.
std::string describe(const Plan& plan);

}  // namespace kiln::plan
