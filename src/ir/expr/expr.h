#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/dtype.h"

namespace kiln {

/// What an expression computes in. Narrower element types widen when loaded.
enum class Type : uint8_t {
  Bool,
  Index,  // sizes and positions: 64 bits on the host, 32 in a kernel
  I32,
  U32,
  I64,
  U64,
  F32,
  F64,
  Literal,  // a real constant that takes the type of whatever it meets
};

Type compute_type(DType dtype);
inline bool is_real(Type type) { return type >= Type::F32; }

enum class Op : uint8_t {
  // Leaves. A Symbol is a size known at each run; a Var counts from 0 to below its one argument.
  Const,
  Symbol,
  Var,
  Load,
  // Two operands of one type. Index division floors, other integer division truncates, and x / 0 is 0.
  Add,
  Sub,
  Mul,
  Div,
  Mod,
  Min,
  Max,
  Pow,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Less,
  LessEqual,
  Equal,
  // One operand.
  Not,
  Neg,
  Abs,
  Floor,
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Atan,
  Tanh,
  Sigmoid,
  Erf,
  IsNan,
  Cast,
  Bitcast,
  Narrow,
  Select,
  // What a kernel has computed itself; see ir/plan/kernel.h.
  LoopResult,
  AttentionScore,
  AttentionPeak,
  AttentionTotal,
};

inline bool is_binary(Op op) { return op >= Op::Add && op <= Op::Equal; }
inline bool is_kernel_result(Op op) { return op >= Op::LoopResult; }
/// Whether its arguments only say which value is meant, and do not make that value.
inline bool is_read(Op op) { return op == Op::Load || is_kernel_result(op); }

/// Inclusive bounds of an integer or bool expression.
struct Range {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;
  bool within(int64_t low, int64_t high) const { return min >= low && max <= high; }
};

struct ExprNode;

/// An immutable, interned scalar expression: equal structure means equal pointer. It serves for shapes, indices and
/// values alike, and simplifies as it is built. Any thread may build, copy and drop them. The attribute
/// has it passed and returned as a bare pointer, which shortens all code that builds expressions.
class [[clang::trivial_abi]] Expr {
 public:
  Expr() = default;
  template <std::integral T>
  Expr(T value) : Expr(from_integer(static_cast<int64_t>(value), std::same_as<T, bool>)) {}
  Expr(double value);
  explicit Expr(ExprNode* node);
  Expr(const Expr& other) noexcept;
  Expr(Expr&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Expr& operator=(Expr other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Expr();

  bool defined() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_; }
  const ExprNode* node() const { return node_; }
  /// Structural identity. eq() builds a comparison.
  friend bool operator==(const Expr& a, const Expr& b) { return a.node_ == b.node_; }

  Type type() const;
  Op op() const;
  const Expr& arg(size_t position) const;
  bool is_constant() const { return op() == Op::Const; }
  /// The value of an integer or bool constant.
  std::optional<int64_t> integer() const noexcept;
  /// Whether this is a constant, of any type, with that value.
  bool is(double value) const noexcept;

 private:
  static Expr from_integer(int64_t value, bool is_bool);
  ExprNode* node_ = nullptr;
};

using Exprs = std::vector<Expr>;

struct ExprNode {
  Op op = Op::Const;
  Type type = Type::Index;
  DType dtype = DType::Float32;  // of a Load, a kernel's result or a Narrow
  int id = 0;                    // of a Symbol, a Var, what a Load reads or a LoopResult's loop
  Scalar value{};                // of a Const
  Exprs args;

  // Derived when the node is interned.
  Range range;
  uint64_t vars = 0;      // a bit for each Var id below here
  bool has_load = false;  // or a kernel's result
  bool has_symbol = false;
  uint64_t hash = 0;
  uint64_t form = 0;   // a hash blind to constants and to what is loaded, so that like kernels order terms alike
  int references = 0;  // used atomically
  ExprNode* next_in_bucket = nullptr;
};

inline Type Expr::type() const { return node_->type; }
inline Op Expr::op() const { return node_->op; }
inline const Expr& Expr::arg(size_t position) const { return node_->args[position]; }

struct ExprHash {
  size_t operator()(const Expr& expr) const { return static_cast<size_t>(expr->hash); }
};

constexpr int kMaxVars = 64;
/// Sizes of 0 and 1 change broadcasting and are always compiled in. The top leaves sums of symbols within 32 bits.
constexpr Range kSymbolRange{2, 1 << 28};

Expr constant(Type type, Scalar value);
Expr symbol(int id);
/// The constant 0 where the extent is 1.
Expr var(int id, const Expr& extent);
/// A load may be out of range only where a select discards it; it then gives any value.
Expr load(int id, DType dtype, Exprs index);
/// A Load, or one of a kernel's results.
Expr make_read(Op op, int id, DType dtype, Exprs index);

// Where types differ, a Literal or an Index takes the other operand's type; together they give F32.
Expr binary(Op op, const Expr& a, const Expr& b);
Expr unary(Op op, const Expr& x);
/// Both arms may be evaluated.
Expr select(const Expr& condition, Expr if_true, Expr if_false);
/// Reals truncate and saturate to integers; integers wrap, except to Index, which saturates in a kernel.
Expr cast(Type type, const Expr& x);
/// Between 32-bit types, or between 64-bit ones.
Expr bitcast(Type type, const Expr& x);
/// Casts to the compute type of `dtype`, then rounds or wraps to what `dtype` can hold.
Expr narrow(DType dtype, const Expr& x);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
/// The remainder of `/`; for reals, C's fmod.
Expr operator%(const Expr& a, const Expr& b);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
/// Shifting by the type's width or more shifts every bit out.
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
/// Logical for Bool, bitwise for integers.
Expr operator!(const Expr& x);
Expr operator-(const Expr& x);
Expr eq(const Expr& a, const Expr& b);
/// Min and max pass a NaN on.
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr clamp(const Expr& x, const Expr& low, const Expr& high);
Expr ceil_div(const Expr& a, const Expr& b);
Expr product(std::span<const Expr> factors);

inline Expr pow(const Expr& base, const Expr& exponent) { return binary(Op::Pow, base, exponent); }
inline Expr abs(const Expr& x) { return unary(Op::Abs, x); }
inline Expr floor(const Expr& x) { return unary(Op::Floor, x); }
inline Expr ceil(const Expr& x) { return -floor(-x); }
/// Ties go to the even neighbour.
inline Expr round(const Expr& x) { return unary(Op::Round, x); }
inline Expr sqrt(const Expr& x) { return unary(Op::Sqrt, x); }
inline Expr exp(const Expr& x) { return unary(Op::Exp, x); }
inline Expr expm1(const Expr& x) { return unary(Op::Expm1, x); }
inline Expr log(const Expr& x) { return unary(Op::Log, x); }
inline Expr log1p(const Expr& x) { return unary(Op::Log1p, x); }
inline Expr sin(const Expr& x) { return unary(Op::Sin, x); }
inline Expr cos(const Expr& x) { return unary(Op::Cos, x); }
inline Expr atan(const Expr& x) { return unary(Op::Atan, x); }
inline Expr tanh(const Expr& x) { return unary(Op::Tanh, x); }
inline Expr sigmoid(const Expr& x) { return unary(Op::Sigmoid, x); }
inline Expr erf(const Expr& x) { return unary(Op::Erf, x); }
inline Expr is_nan(const Expr& x) { return unary(Op::IsNan, x); }

/// The position of `index` in a dense row-major array, and back.
Expr flatten_index(std::span<const Expr> index, std::span<const Expr> shape);
Exprs unflatten_index(const Expr& position, std::span<const Expr> shape);

enum class Reducer : uint8_t { Sum, Product, Min, Max };
std::string_view name_of(Reducer reducer);
Expr combine(Reducer reducer, const Expr& a, const Expr& b);
Expr identity_of(Reducer reducer, Type type);

void append_text(std::string& text, const Expr& expr);

}  // namespace kiln
