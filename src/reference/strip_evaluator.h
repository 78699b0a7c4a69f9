#pragma once

#include <array>
#include <unordered_map>

#include "ir/expr/expr.h"

namespace kiln::reference {

using Ints = std::vector<int64_t>;

/// A computed tensor, dense and row-major.
struct Array {
  DType dtype = DType::Float32;
  Ints dims;
  const std::byte* data = nullptr;
};

using Arrays = std::unordered_map<int, Array>;

/// Expressions as a list of instructions. It evaluates them for a strip of neighbouring values of one Var at a time,
/// and repeats only those whose Vars have changed.
class StripEvaluator {
 public:
  /// One result for each point of the strip.
  struct Strip {
    const Scalar* values = nullptr;
    int stride = 0;  // 0 where they are all the same

    Scalar operator[](int lane) const { return values[lane * stride]; }
  };

  StripEvaluator(std::span<const Expr> roots, int strip_var, int max_lanes, const Arrays& arrays,
                 std::span<const int64_t> symbols);

  /// For the strip's Var, the value in the first lane.
  void set(int var, int64_t value);
  void run(int lanes);
  Strip result(int root) const { return strip_of(roots_[root]); }

 private:
  struct Instruction {
    Expr expr;
    std::vector<int> args;
    const Array* array = nullptr;
    bool varies = false;  // along the strip
    size_t first_value = 0;
  };

  Strip strip_of(int instruction) const {
    return {&values_[instructions_[instruction].first_value], instructions_[instruction].varies ? 1 : 0};
  }
  void run_operation(const Instruction& instruction, Scalar* out, int lanes) const;
  void run_load(const Instruction& instruction, Scalar* out, int lanes) const;

  std::vector<Instruction> instructions_;
  std::vector<int> roots_;
  std::vector<Scalar> values_;
  int strip_var_;
  std::array<int64_t, kMaxVars> vars_{};
  uint64_t changed_ = 0;
  int lanes_ = 0;  // of the latest run; 0 before the first
};

}  // namespace kiln::reference
