#pragma once

#include "onnx/trace/input_guard.h"
#include "onnx/trace/tracer.h"

// How a segment meets the frames before and after it.
namespace kiln::onnx {

/// What a dimension or an integer element must be: `factor`, times a symbol if there is one, plus `offset`.
struct Term {
  int64_t factor = 0;
  int symbol = -1;
  int64_t offset = 0;
};

struct TensorPattern {
  enum class Data : uint8_t { Any, NotOnHost, Terms, Bytes };

  DType dtype = DType::Float32;
  std::vector<Term> dims;
  Data data = Data::Any;
  /// A float32 has one for each half of its bits.
  std::vector<Term> elements;
  Bytes bytes;
};

/// What a segment expects of a value that it reads.
struct ValuePattern {
  int value = 0;
  ValueKind kind = ValueKind::Nothing;
  std::vector<TensorPattern> tensors;
};

/// How a tensor of the next frame is made. It has one of `from`, `bytes` and `elements`, or is a graph's output.
struct TensorRecipe {
  DType dtype = DType::Float32;
  Exprs dims;
  std::optional<Place> from;
  std::shared_ptr<const Bytes> bytes;
  Exprs elements;
  uint32_t counted_axes = 0;
  uint32_t counted_elements = 0;
};

struct ValueRecipe {
  /// The value of the frame before that is handed on unread, if any.
  int from = -1;
  uint32_t dynamic_axes = 0;

  ValueKind kind = ValueKind::Nothing;
  std::vector<TensorRecipe> tensors;
};

/// Indices that the graph itself checks.
struct IndexCheck {
  std::string node;
  std::string_view what;
  Expr low;
  Expr high;
};

/// The symbols that stand for a Frame's seed, run and laps.
struct DrawSymbols {
  int seed = 0;
  int run = 0;
  int laps = 0;
};

struct Segment::Boundary {
  int start = 0;
  std::vector<ValuePattern> patterns;
  std::vector<InputGuard> input_guards;
  std::optional<DrawSymbols> draw;
  std::vector<IndexCheck> index_checks;

  int end = 0;
  bool finishes = false;
  /// How often it goes back to the start of a loop.
  uint32_t laps = 0;
  std::vector<ValueRecipe> recipes;

  /// The symbols of the latest frame that bound, without those of `draw`, and how many guards there were then.
  mutable std::optional<std::pair<Ints, size_t>> accepted;
};

inline int64_t count_of(const Ints& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= dim;
  return count;
}

}  // namespace kiln::onnx
