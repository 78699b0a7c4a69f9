#pragma once

#include <map>

#include "backend/code.h"
#include "backend/cpu/program.h"
#include "ir/expr/rewrite.h"

namespace kiln::cpu {

/// The Vars of each Level, outermost first.
struct Levels {
  Exprs rows;
  Exprs columns;
  Exprs outers;
  Exprs steps;
};

/// What an Index adds for each step of `vars`, counted in row-major order, if it has no other use for them.
Expr stride_along(const Expr& index, std::span<const Expr> vars);

/// Turns expressions into a Program's instructions, a block at a time.
class Builder {
 public:
  Builder();

  Header& header() { return program_.header; }
  std::vector<Loop>& loops() { return program_.loops; }
  backend::CompiledKernel finish(int threads);

  Register uniform(const Expr& value);
  /// How many positions these Vars have together.
  Register count(std::span<const Expr> vars);
  int binding(int buffer, bool written = false);

  void open(Levels levels);
  /// Only `result`, and what was kept, can be read afterwards.
  Block close(Register result = 0);
  Register keep(Register value);
  /// A whole block that gives one value.
  Block formula(Levels levels, const Expr& value, Span span);

  Register value(const Expr& expr);
  Register value(const Expr& expr, Span span) { return broadcast(value(expr), span); }
  void store(const plan::Store& store, Span points);
  /// Says what stands for one of the kernel's results, in this block and those after it.
  void bind(const Expr& result, Register value, Type type);
  void give(const Expr& result, Slot slot, Span span);

  /// A register that starts as `first` each time that this block runs.
  Register accumulator(const Expr& first, Span span);
  void accumulate(Register total, Reducer reducer, Register term, Type type);
  Register fold(Register tile, Reducer reducer, Type type, Span span);
  Register scan(Register tile, Reducer reducer, Type type, Register carry);
  Register convert(Register value, Type from, Type to);

  /// The terms of an Index by their Span.
  std::array<Expr, 4> split(const Expr& index);

 private:
  Span span_of(Register value) const { return value < 0 ? kScalar : program_.instructions[value].span; }
  Register emit(Instruction instruction);
  Register operation(Instruction instruction);
  Register apply(Op op, Type from, Register a, Register b = 0);
  Register broadcast(Register value, Span span);
  Register compute(const Expr& expr);
  Register sum(const Expr& expr);
  Register clamped(const Expr& expr);
  Register quantised(const Expr& expr);
  Register digit(const Expr& var);
  Register load(const Expr& expr);
  Register offsets(const Expr& part, Span span);
  Register recode(Code code, DType dtype, Register value);

  Program program_;
  backend::CompiledKernel compiled_;
  ExprMap<Register> uniforms_;
  std::map<std::pair<Op, int>, std::pair<Register, Type>> results_;

  // These are about the open block.
  Levels levels_;
  int first_ = 0;
  ExprMap<Register> values_;
  ExprMap<Register> offsets_;
  std::map<std::pair<Register, Span>, Register> broadcasts_;
  std::vector<bool> is_kept_;
};

}  // namespace kiln::cpu
