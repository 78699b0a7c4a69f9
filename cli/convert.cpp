#include "convert.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "compare.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

/// Holds any element exactly, where it has 64 bits of precision or more.
using Number = long double;

template <class Action>
void with_element_type(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::Bool: return action(bool{});
    case DType::Int8: return action(int8_t{});
    case DType::Uint8: return action(uint8_t{});
    case DType::Int16: return action(int16_t{});
    case DType::Uint16: return action(uint16_t{});
    case DType::Int32: return action(int32_t{});
    case DType::Uint32: return action(uint32_t{});
    case DType::Int64: return action(int64_t{});
    case DType::Uint64: return action(uint64_t{});
    case DType::Float16: return action(_Float16{});
    case DType::Float32: return action(float{});
    case DType::Float64: return action(double{});
    default: return;
  }
}

std::optional<std::vector<Number>> numbers_in(const Tensor& tensor) {
  std::optional<std::vector<Number>> numbers;
  with_element_type(tensor.dtype(), [&]<class Element>(Element) {
    // A file's bool may be any byte.
    std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element> element{};
    const std::span<const std::byte> data = tensor.data();
    numbers.emplace();
    for (size_t offset = 0; offset < data.size(); offset += sizeof element) {
      std::memcpy(&element, &data[offset], sizeof element);
      numbers->push_back(static_cast<Element>(element));
    }
  });
  return numbers;
}

template <class Element>
bool holds(Number number, bool may_round) {
  if constexpr (std::is_integral_v<Element>) {
    return number >= std::numeric_limits<Element>::min() && number <= std::numeric_limits<Element>::max() &&
           number == std::floor(number);
  } else {
    const Number held = static_cast<Element>(number);
    return may_round ? std::isfinite(held) == std::isfinite(number) : held == number;
  }
}

}  // namespace

Tensor converted(const Tensor& tensor, DType dtype) {
  const auto numbers = dtype == tensor.dtype() ? std::nullopt : numbers_in(tensor);
  Tensor result = tensor;
  if (!numbers) return result;
  with_element_type(dtype, [&]<class Element>(Element element) {
    std::vector<std::byte> data(numbers->size() * sizeof element);
    for (size_t i = 0; i < numbers->size(); ++i) {
      const Number number = (*numbers)[i];
      if (!holds<Element>(number, has_fractions(tensor.dtype()))) {
        throw Error("expected " + std::string(name_of(dtype)) + ", got " + type_text(tensor) +
                    format(", whose element %zu is %.19Lg and cannot be converted", i, number));
      }
      element = static_cast<Element>(number);
      std::memcpy(&data[i * sizeof element], &element, sizeof element);
    }
    result = Tensor(dtype, tensor.shape(), std::move(data));
  });
  return result;
}

}  // namespace kiln::cli
