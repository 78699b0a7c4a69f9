#include <cmath>

#include "backend/cpu/run/instruction_set.h"
#include "backend/cpu/run/vectors.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/run/vector_operations.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
#include "backend/cpu/run/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

template <class T>
using Tag = hn::Rebind<T, decltype(kFloats)>;

// An operand that is an array, or one value for all elements.
template <class T, bool kIsScalar>
class Source {
 public:
  explicit Source(const void* data) : data_(static_cast<const T*>(data)) {
    if constexpr (kIsScalar) value_ = hn::Set(Tag<T>(), *data_);
  }
  HWY_INLINE hn::Vec<Tag<T>> operator[](size_t i) const { return kIsScalar ? value_ : hn::LoadU(Tag<T>(), data_ + i); }

 private:
  const T* data_;
  hn::Vec<Tag<T>> value_;
};

template <class Vector>
HWY_INLINE void put(Vector value, void* out, size_t i) {
  hn::StoreU(hn::BitCast(kFloats, value), kFloats, static_cast<float*>(out) + i);
}

// Four vectors at a time, since a loop costs as much as the shortest functions.
template <class Function, class... Sources>
HWY_INLINE void run(void* out, size_t count, const Sources&... sources) {
  const Function function;
  size_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    put(function(sources[i]...), out, i);
    put(function(sources[i + kLanes]...), out, i + kLanes);
    put(function(sources[i + 2 * kLanes]...), out, i + 2 * kLanes);
    put(function(sources[i + 3 * kLanes]...), out, i + 3 * kLanes);
  }
#pragma clang loop unroll(disable)
  for (; i < count; i += kLanes) put(function(sources[i]...), out, i);
}

template <class T, class Function, int kScalars>
void each(void* out, const void* a, const void* b, const void* c, int count, int /*scalars*/) {
  using Vector = hn::Vec<Tag<T>>;
  using A = Source<T, (kScalars & 1) != 0>;
  using B = Source<T, (kScalars & 2) != 0>;
  if constexpr (std::is_invocable_v<Function, Vector>) {
    run<Function>(out, count, A(a));
  } else if constexpr (std::is_invocable_v<Function, Vector, Vector>) {
    run<Function>(out, count, A(a), B(b));
  } else {
    run<Function>(out, count, A(a), B(b), Source<T, (kScalars & 4) != 0>(c));
  }
}

// The loop for whichever of the listed patterns of scalars the operands have.
template <class T, int... kPatterns, class Function>
Operation loop(int scalars, Function /*function*/) {
  Operation found = scalars == 0 ? each<T, Function, 0> : nullptr;
  ((found = scalars == kPatterns ? each<T, Function, kPatterns> : found), ...);
  return found;
}

template <class T, class Function>
Operation unary(Function function) {
  return loop<T>(0, function);
}

// A vector function where `Domain` holds, and the C library's elsewhere.
template <class Function, class Domain, class Exact>
void each_or_exact(void* out, const void* a, const void* b, const void* /*c*/, int count, int scalars) {
  const auto* xs = static_cast<const float*>(a);
  const float* ys = b != nullptr ? static_cast<const float*>(b) : xs;
  for (int i = 0; i < count; i += kLanes) {
    const Floats x = (scalars & 1) != 0 ? splat(*xs) : hn::LoadU(kFloats, xs + i);
    const Floats y = (scalars & 2) != 0 ? splat(*ys) : hn::LoadU(kFloats, ys + i);
    const auto is_inside = Domain()(x, y);
    if (HWY_LIKELY(hn::AllTrue(kFloats, is_inside))) {
      put(Function()(x, y), out, i);
      continue;
    }
    float lanes[3][kLanes];
    int32_t keeps[kLanes];
    put(x, lanes[0], 0);
    put(y, lanes[1], 0);
    put(Function()(x, y), lanes[2], 0);
    put(hn::VecFromMask(kFloats, is_inside), keeps, 0);
    for (int lane = 0; lane < kLanes && i + lane < count; ++lane) {
      static_cast<float*>(out)[i + lane] = keeps[lane] != 0 ? lanes[2][lane] : Exact()(lanes[0][lane], lanes[1][lane]);
    }
  }
}

template <class Function, class Domain, class Exact>
Operation within(Domain /*domain*/, Function /*function*/, Exact /*exact*/) {
  return each_or_exact<Function, Domain, Exact>;
}

#define KILN_OF(...) [](__VA_ARGS__) HWY_ATTR

Operation function_of_floats(Op op) {
  const auto is_angle = KILN_OF(Floats x, Floats) { return hn::Abs(x) <= splat(kLargestAngle); };
  switch (op) {
    case Op::Neg: return unary<float>(KILN_OF(Floats x) { return hn::Neg(x); });
    case Op::Abs: return unary<float>(KILN_OF(Floats x) { return hn::Abs(x); });
    case Op::Floor: return unary<float>(KILN_OF(Floats x) { return hn::Floor(x); });
    case Op::Round: return unary<float>(KILN_OF(Floats x) { return hn::Round(x); });
    case Op::Sqrt: return unary<float>(KILN_OF(Floats x) { return hn::Sqrt(x); });
    case Op::Exp: return unary<float>(KILN_OF(Floats x) { return exp(x); });
    case Op::Tanh: return unary<float>(KILN_OF(Floats x) { return tanh(x); });
    case Op::Sigmoid: return unary<float>(KILN_OF(Floats x) { return sigmoid(x); });
    case Op::Erf: return unary<float>(KILN_OF(Floats x) { return erf(x); });
    case Op::IsNan: return unary<float>(KILN_OF(Floats x) { return hn::VecFromMask(kFloats, hn::IsNaN(x)); });
    case Op::Sin:
      return within(is_angle, KILN_OF(Floats x, Floats) { return sin(x); }, [](float x, float) { return std::sin(x); });
    case Op::Cos:
      return within(is_angle, KILN_OF(Floats x, Floats) { return cos(x); }, [](float x, float) { return std::cos(x); });
    case Op::Log:
      return within(
          KILN_OF(Floats x, Floats) { return is_positive_and_normal(x); }, KILN_OF(Floats x, Floats) { return log(x); },
          [](float x, float) { return std::log(x); });
    case Op::Log1p:
      return within(
          KILN_OF(Floats x, Floats) { return is_positive_and_normal(x + splat(1.0F)); },
          KILN_OF(Floats x, Floats) { return hn::Log1p(kFloats, x); }, [](float x, float) { return std::log1p(x); });
    case Op::Expm1:
      return within(
          KILN_OF(Floats x, Floats) { return hn::Abs(x) <= splat(80.0F); },
          KILN_OF(Floats x, Floats) { return hn::Expm1(kFloats, x); }, [](float x, float) { return std::expm1(x); });
    case Op::Atan:
      return within(
          KILN_OF(Floats x, Floats) { return hn::IsFinite(x); },
          KILN_OF(Floats x, Floats) { return hn::Atan(kFloats, x); }, [](float x, float) { return std::atan(x); });
    case Op::Pow: {
      // Whole powers of whole numbers must be exact, and so must the roots of squares.
      const auto is_usual = KILN_OF(Floats x, Floats y) {
        return hn::And(is_positive_and_normal(x),
                       hn::And(hn::Abs(y) <= splat(kLargestExponent), hn::Or(hn::Round(x) != x, hn::Round(y) != y)));
      };
      const auto power = KILN_OF(Floats x, Floats y) {
        const auto is_root = y == splat(0.5F);
        if (hn::AllFalse(kFloats, is_root)) return pow(x, y);
        return hn::AllTrue(kFloats, is_root) ? hn::Sqrt(x) : hn::IfThenElse(is_root, hn::Sqrt(x), pow(x, y));
      };
      return within(is_usual, power, [](float x, float y) { return std::pow(x, y); });
    }
    default: return nullptr;
  }
}

// What floats and integers do alike.
template <class T>
Operation arithmetic(const Instruction& instruction) {
  using Vector = hn::Vec<Tag<T>>;
  const int scalars = instruction.guard;
  if (instruction.code == Code::MulAdd) {
    return loop<T, 1, 2, 4, 5, 6>(scalars, KILN_OF(Vector a, Vector b, Vector c) { return a * b + c; });
  }
  switch (instruction.op) {
    case Op::Add: return loop<T, 1, 2>(scalars, KILN_OF(Vector a, Vector b) { return a + b; });
    case Op::Sub: return loop<T, 1, 2>(scalars, KILN_OF(Vector a, Vector b) { return a - b; });
    case Op::Mul: return loop<T, 1, 2>(scalars, KILN_OF(Vector a, Vector b) { return a * b; });
    case Op::Less:
      return loop<T, 1, 2>(scalars, KILN_OF(Vector a, Vector b) { return hn::VecFromMask(Tag<T>(), a < b); });
    case Op::LessEqual:
      return loop<T, 1, 2>(scalars, KILN_OF(Vector a, Vector b) { return hn::VecFromMask(Tag<T>(), a <= b); });
    case Op::Equal:
      return loop<T, 1, 2>(scalars, KILN_OF(Vector a, Vector b) { return hn::VecFromMask(Tag<T>(), a == b); });
    default: return nullptr;
  }
}

template <int kLeast, bool kDivides>
Operation quantiser(int scalars) {
  return loop<float, 4, 5, 6>(
      scalars, KILN_OF(Floats a, Floats b, Floats zero_bits) {
        const Ints zero = bits_of(zero_bits);
        const Floats low = hn::ConvertTo(kFloats, splat(kLeast) - zero);
        const Floats x = kDivides ? a / b : a * b;
        const Floats rounded = at_most(at_least(x, low), low + splat(255.0F)) + splat(kRounder);
        return hn::IfThenZeroElse(hn::IsNaN(x), from_bits(bits_of(rounded) - (bits_of(splat(kRounder)) - zero)));
      });
}

Operation on_floats(const Instruction& instruction) {
  const int scalars = instruction.guard;
  if (instruction.code == Code::Quantise) {
    const bool divides = instruction.op == Op::Div;
    if (instruction.dtype == DType::Int8) return (divides ? quantiser<-128, true> : quantiser<-128, false>)(scalars);
    return (divides ? quantiser<0, true> : quantiser<0, false>)(scalars);
  }
  if (instruction.code == Code::Clamp) {
    return loop<float, 6>(
        scalars, KILN_OF(Floats x, Floats low, Floats high) { return at_most(at_least(x, low), high); });
  }
  switch (instruction.op) {
    case Op::Div: return loop<float, 1, 2>(scalars, KILN_OF(Floats a, Floats b) { return a / b; });
    case Op::Min: return loop<float, 1, 2>(scalars, KILN_OF(Floats a, Floats b) { return minimum(a, b); });
    case Op::Max: return loop<float, 1, 2>(scalars, KILN_OF(Floats a, Floats b) { return maximum(a, b); });
    case Op::Cast:
      if (instruction.type != Type::Index && instruction.type != Type::I32) return nullptr;
      return unary<float>(KILN_OF(Floats x) { return hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(x), x)); });
    default: break;
  }
  const Operation function = function_of_floats(instruction.op);
  return function != nullptr ? function : arithmetic<float>(instruction);
}

void shift_all_right(void* out, const void* a, const void* b, const void* /*c*/, int count, int /*scalars*/) {
  const int bits = static_cast<int>(std::min(*static_cast<const uint32_t*>(b), 31U));
  for (int i = 0; i < count; i += kLanes)
    put(hn::ShiftRightSame(hn::LoadU(kInts, static_cast<const int32_t*>(a) + i), bits), out, i);
}

Operation on_words(const Instruction& instruction) {
  const int scalars = instruction.guard;
  switch (instruction.op) {
    case Op::And: return loop<int32_t, 1, 2>(scalars, KILN_OF(Ints a, Ints b) { return hn::And(a, b); });
    case Op::Or: return loop<int32_t, 1, 2>(scalars, KILN_OF(Ints a, Ints b) { return hn::Or(a, b); });
    case Op::Xor: return loop<int32_t, 1, 2>(scalars, KILN_OF(Ints a, Ints b) { return hn::Xor(a, b); });
    case Op::Not: return unary<int32_t>(KILN_OF(Ints x) { return hn::Not(x); });
    default: break;
  }
  if (instruction.from == Type::U32) {
    if (instruction.op != Op::Cast)
      return instruction.op <= Op::Mul || instruction.op == Op::Equal ? arithmetic<int32_t>(instruction) : nullptr;
    if (instruction.type != Type::F32) return nullptr;
    return unary<uint32_t>(KILN_OF(hn::Vec<Tag<uint32_t>> x) { return hn::ConvertTo(kFloats, x); });
  }
  switch (instruction.op) {
    case Op::Min: return loop<int32_t, 1, 2>(scalars, KILN_OF(Ints a, Ints b) { return hn::Min(a, b); });
    case Op::Max: return loop<int32_t, 1, 2>(scalars, KILN_OF(Ints a, Ints b) { return hn::Max(a, b); });
    case Op::ShiftRight: return scalars == 2 ? shift_all_right : nullptr;
    case Op::Cast:
      return instruction.type == Type::F32 ? unary<int32_t>(KILN_OF(Ints x) { return hn::ConvertTo(kFloats, x); })
                                           : nullptr;
    default: return arithmetic<int32_t>(instruction);
  }
}

template <int kBits>
Operation extension(bool is_signed) {
  if (is_signed)
    return unary<int32_t>(KILN_OF(Ints x) { return hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits>(x)); });
  return unary<int32_t>(KILN_OF(Ints x) { return hn::And(x, splat((1 << kBits) - 1)); });
}

Operation decoder(DType dtype) {
  switch (dtype) {
    case DType::Float16: return unary<int32_t>(KILN_OF(Ints x) { return from_float16(x); });
    case DType::Bfloat16: return unary<int32_t>(KILN_OF(Ints x) { return hn::ShiftLeft<16>(x); });
    case DType::Bool: return unary<int32_t>(KILN_OF(Ints x) { return hn::VecFromMask(kInts, x != splat(0)); });
    default: break;
  }
  const bool is_signed = is_signed_integer(dtype);
  switch (kiln::bits_of(dtype)) {
    case 2: return extension<2>(is_signed);
    case 4: return extension<4>(is_signed);
    case 8: return extension<8>(is_signed);
    default: return extension<16>(is_signed);
  }
}

Operation encoder(DType dtype) {
  if (dtype == DType::Float16) return unary<float>(KILN_OF(Floats x) { return to_float16(x); });
  if (dtype == DType::Bfloat16) return unary<float>(KILN_OF(Floats x) { return to_bfloat16(x); });
  return extension<1>(false);
}

struct Sum {
  static constexpr float kIdentity = -0.0F;
  HWY_INLINE Floats operator()(Floats a, Floats b) const { return a + b; }
  static HWY_INLINE float across(Floats x) { return hn::ReduceSum(kFloats, x); }
};

struct Maximum {
  static constexpr float kIdentity = -INFINITY;
  HWY_INLINE Floats operator()(Floats a, Floats b) const { return maximum(a, b); }
  static HWY_INLINE float across(Floats x) {
    return hn::AllFalse(kFloats, hn::IsNaN(x)) ? hn::ReduceMax(kFloats, x) : NAN;
  }
};

struct Minimum {
  static constexpr float kIdentity = INFINITY;
  HWY_INLINE Floats operator()(Floats a, Floats b) const { return minimum(a, b); }
  static HWY_INLINE float across(Floats x) { return -Maximum::across(hn::Neg(x)); }
};

template <class Reducer>
HWY_INLINE float reduced(const float* row, int count) {
  const Reducer reduce;
  const Floats nothing = splat(Reducer::kIdentity);
  Floats totals[4] = {nothing, nothing, nothing, nothing};
  int i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    for (int part = 0; part < 4; ++part)
      totals[part] = reduce(totals[part], hn::LoadU(kFloats, row + i + part * kLanes));
  }
  Floats total = reduce(reduce(totals[0], totals[1]), reduce(totals[2], totals[3]));
  for (; i < count; i += kLanes) {
    total = reduce(total, hn::IfThenElse(hn::FirstN(kFloats, count - i), hn::LoadU(kFloats, row + i), nothing));
  }
  return Reducer::across(total);
}

template <class Reducer>
void reduce_rows(void* totals, const void* tile, int rows, int columns, void* /*running*/) {
  for (int row = 0; row < rows; ++row) {
    static_cast<float*>(totals)[row] = reduced<Reducer>(static_cast<const float*>(tile) + row * columns, columns);
  }
}

}  // namespace

Operation vector_operation(const Instruction& instruction) {
  if (instruction.code == Code::Decode) return decoder(instruction.dtype);
  if (instruction.code == Code::Encode) return encoder(instruction.dtype);
  if (is_wide(instruction.from)) return nullptr;
  if (instruction.op == Op::Select) {
    return loop<int32_t, 2, 4, 6>(
        instruction.guard, KILN_OF(Ints test, Ints a, Ints b) { return hn::BitwiseIfThenElse(test, a, b); });
  }
  return instruction.from == Type::F32 ? on_floats(instruction) : on_words(instruction);
}

#undef KILN_OF

RowReduction vector_row_reduction(const Instruction& instruction) {
  if (instruction.code != Code::Fold || instruction.from != Type::F32) return nullptr;
  switch (instruction.op) {
    case Op::Add: return reduce_rows<Sum>;
    case Op::Min: return reduce_rows<Minimum>;
    case Op::Max: return reduce_rows<Maximum>;
    default: return nullptr;
  }
}

float weigh_logits(float* logits, int count, float& peak) {
  // A NaN need not become the peak, since its own weight spoils the sum.
  Floats peaks = splat(peak);
  const int whole = count / kLanes * kLanes;
  const auto is_in_tail = hn::FirstN(kFloats, count - whole);
  const Floats tail = hn::LoadU(kFloats, logits + whole);
  for (int i = 0; i < whole; i += kLanes) peaks = at_least(peaks, hn::LoadU(kFloats, logits + i));
  peak = hn::ReduceMax(kFloats, at_least(peaks, hn::IfThenElse(is_in_tail, tail, peaks)));
  peaks = splat(peak);
  Floats total = hn::IfThenElseZero(is_in_tail, exp_of_negative(tail - peaks));
  put(hn::IfThenElse(is_in_tail, total, tail), logits, whole);
  for (int i = 0; i < whole; i += kLanes) {
    const Floats weights = exp_of_negative(hn::LoadU(kFloats, logits + i) - peaks);
    put(weights, logits, i);
    total = total + weights;
  }
  return hn::ReduceSum(kFloats, total);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

Operation vector_operation(const Instruction& instruction) { return KILN_BEST(vector_operation)(instruction); }
RowReduction vector_row_reduction(const Instruction& instruction) {
  return KILN_BEST(vector_row_reduction)(instruction);
}
float weigh_logits(float* logits, int count, float& peak) { return KILN_BEST(weigh_logits)(logits, count, peak); }

}  // namespace kiln::cpu
#endif
