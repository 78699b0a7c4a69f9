// Every operation in plain loops, with the meaning that expr/evaluate.cpp gives it. The common ones have faster twins
// in vector_operations.cpp.
#include "backend/cpu/run/operations.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "backend/cpu/run/vectors.h"

namespace kiln::cpu {
namespace {

template <class T>
T quotient(T a, T b, bool floors) {
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a));
    if (floors && a % b != 0 && (a < 0) != (b < 0)) return a / b - 1;
  }
  return a / b;
}

template <class T>
T integer_power(T base, T exponent) {
  using Bits = std::make_unsigned_t<T>;
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    if (exponent < 0) exponent &= 1;
  }
  Bits result = 1;
  for (Bits square = base, rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

template <class To, class From>
To converted(From value, bool saturates) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  } else if constexpr (std::is_integral_v<To>) {
    if (saturates && std::cmp_greater(value, Limits::max())) return Limits::max();
    if (saturates && std::cmp_less(value, Limits::min())) return Limits::min();
  }
  return static_cast<To>(value);
}

template <class T, class Function>
void each(void* out, const void* a, const void* b, const void* /*c*/, int count, int scalars) {
  const int a_step = (scalars & 1) != 0 ? 0 : 1;
  const int b_step = (scalars & 2) != 0 ? 0 : 1;
  const T* left = static_cast<const T*>(a);
  const T* right = static_cast<const T*>(b);
  for (int i = 0; i < count; ++i, left += a_step) {
    if constexpr (std::is_invocable_v<Function, T>) {
      static_cast<std::invoke_result_t<Function, T>*>(out)[i] = Function()(*left);
    } else {
      static_cast<std::invoke_result_t<Function, T, T>*>(out)[i] = Function()(*left, right[i * b_step]);
    }
  }
}

template <class T, class Function>
Operation loop(Function /*function*/) {
  return each<T, Function>;
}

template <class T>
void choose(void* out, const void* a, const void* b, const void* c, int count, int scalars) {
  for (int i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = static_cast<const int32_t*>(a)[i] != 0
                                  ? static_cast<const T*>(b)[(scalars & 2) != 0 ? 0 : i]
                                  : static_cast<const T*>(c)[(scalars & 4) != 0 ? 0 : i];
  }
}

// Calls `use` with a value of the type's C++ counterpart.
template <class Use>
auto with_type(Type type, Use use) {
  switch (type) {
    case Type::U32: return use(uint32_t{});
    case Type::I64: return use(int64_t{});
    case Type::U64: return use(uint64_t{});
    case Type::F32: return use(float{});
    case Type::F64: return use(double{});
    default: return use(int32_t{});
  }
}

// Calls `use` with the function of an operation that a reduction may have. Integers wrap.
template <class T, class Use>
auto with_reducer(Op op, Use use) -> decltype(use(std::plus<T>())) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  if constexpr (std::is_integral_v<T>) {
    if (op == Op::And) return use([](T a, T b) -> T { return a & b; });
    if (op == Op::Or) return use([](T a, T b) -> T { return a | b; });
  }
  switch (op) {
    case Op::Add: return use([](T a, T b) -> T { return Wrapping(a) + Wrapping(b); });
    case Op::Mul: return use([](T a, T b) -> T { return Wrapping(a) * Wrapping(b); });
    case Op::Min: return use([](T a, T b) { return std::isnan(a) || a < b ? a : b; });
    case Op::Max: return use([](T a, T b) { return std::isnan(a) || a > b ? a : b; });
    default: return nullptr;
  }
}

template <std::floating_point T>
Operation arithmetic(Op op, bool /*floors*/) {
  switch (op) {
    case Op::Sub: return loop<T>([](T a, T b) { return a - b; });
    case Op::Div: return loop<T>([](T a, T b) { return a / b; });
    case Op::Mod: return loop<T>([](T a, T b) { return std::fmod(a, b); });
    case Op::Pow: return loop<T>([](T a, T b) { return std::pow(a, b); });
    case Op::Neg: return loop<T>([](T a) { return -a; });
    case Op::Abs: return loop<T>([](T a) { return std::abs(a); });
    case Op::Floor: return loop<T>([](T a) { return std::floor(a); });
    case Op::Round: return loop<T>([](T a) { return std::nearbyint(a); });
    case Op::Sqrt: return loop<T>([](T a) { return std::sqrt(a); });
    case Op::Exp: return loop<T>([](T a) { return std::exp(a); });
    case Op::Expm1: return loop<T>([](T a) { return std::expm1(a); });
    case Op::Log: return loop<T>([](T a) { return std::log(a); });
    case Op::Log1p: return loop<T>([](T a) { return std::log1p(a); });
    case Op::Sin: return loop<T>([](T a) { return std::sin(a); });
    case Op::Cos: return loop<T>([](T a) { return std::cos(a); });
    case Op::Atan: return loop<T>([](T a) { return std::atan(a); });
    case Op::Tanh: return loop<T>([](T a) { return std::tanh(a); });
    case Op::Sigmoid: return loop<T>([](T a) { return 1 / (1 + std::exp(-a)); });
    case Op::Erf: return loop<T>([](T a) { return std::erf(a); });
    case Op::IsNan: return loop<T>([](T a) { return std::isnan(a) ? -1 : 0; });
    default: return nullptr;
  }
}

template <std::integral T>
Operation arithmetic(Op op, bool floors) {
  using Bits = std::make_unsigned_t<T>;
  constexpr Bits kBits = 8 * sizeof(T);
  switch (op) {
    case Op::Sub: return loop<T>([](Bits a, Bits b) { return a - b; });
    case Op::Div:
      if (floors) return loop<T>([](T a, T b) { return quotient(a, b, true); });
      return loop<T>([](T a, T b) { return quotient(a, b, false); });
    case Op::Mod:
      if (floors) return loop<T>([](T a, T b) { return b == 0 ? 0 : Bits(a) - Bits(b) * quotient(a, b, true); });
      return loop<T>([](T a, T b) { return b == 0 ? 0 : Bits(a) - Bits(b) * quotient(a, b, false); });
    case Op::Pow: return loop<T>([](T a, T b) { return integer_power(a, b); });
    case Op::Xor: return loop<T>([](T a, T b) { return a ^ b; });
    case Op::Not: return loop<T>([](T a) { return ~a; });
    case Op::ShiftLeft: return loop<T>([](Bits a, Bits b) { return b < kBits ? a << b : 0; });
    case Op::ShiftRight: return loop<T>([](T a, Bits b) { return b < kBits ? a >> b : a >> (kBits - 1) >> 1; });
    default: return nullptr;
  }
}

template <class T>
Operation plain_operation(const Instruction& instruction) {
  switch (instruction.op) {
    case Op::Less: return loop<T>([](T a, T b) { return a < b ? -1 : 0; });
    case Op::LessEqual: return loop<T>([](T a, T b) { return a <= b ? -1 : 0; });
    case Op::Equal: return loop<T>([](T a, T b) { return a == b ? -1 : 0; });
    case Op::Select: return choose<T>;
    case Op::Cast:
      if (instruction.type == Type::Index) return loop<T>([](T a) { return converted<int32_t>(a, true); });
      return with_type(instruction.type,
                       []<class To>(To) { return loop<T>([](T a) { return converted<To>(a, false); }); });
    default: break;
  }
  const Operation reducer = with_reducer<T>(instruction.op, [](auto function) { return loop<T>(function); });
  return reducer != nullptr ? reducer : arithmetic<T>(instruction.op, instruction.from == Type::Index);
}

template <class T, class Function>
void reduce_rows(void* totals, const void* tile, int rows, int columns, void* running) {
  const T* next = static_cast<const T*>(tile);
  T* steps = static_cast<T*>(running);
  for (T& result : std::span(static_cast<T*>(totals), rows)) {
    T total = steps != nullptr ? result : *next++;
    for (int column = steps != nullptr ? 0 : 1; column < columns; ++column) {
      total = Function()(total, *next++);
      if (steps != nullptr) *steps++ = total;
    }
    result = total;
  }
}

}  // namespace

Operation operation_for(const Instruction& instruction) {
  const bool combines = instruction.code == Code::Fold || instruction.code == Code::Scatter;
  if (instruction.code > Code::Encode && (!combines || instruction.op == Op::Const)) return nullptr;
  Instruction single = instruction;
  if (combines) single.code = Code::Apply;
  if (const Operation fast = vector_operation(single)) return fast;
  return with_type(single.from, [&]<class T>(T) { return plain_operation<T>(single); });
}

RowReduction row_reduction_for(const Instruction& instruction) {
  if (instruction.code != Code::Fold && instruction.code != Code::Scan) return nullptr;
  if (const RowReduction fast = vector_row_reduction(instruction)) return fast;
  return with_type(instruction.from, [&]<class T>(T) {
    return with_reducer<T>(instruction.op,
                           []<class Function>(Function) -> RowReduction { return reduce_rows<T, Function>; });
  });
}

}  // namespace kiln::cpu
