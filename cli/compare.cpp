#include "compare.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "terminal.h"

namespace kiln::cli {
namespace {

bool same_type(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); }
bool same_value(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// The float8 types that have more than one NaN.
bool is_float8_nan(DType dtype, double bits) {
  const int magnitude = static_cast<int>(bits) & 0x7f;
  return (dtype == DType::Float8E4M3FN && magnitude == 0x7f) || (dtype == DType::Float8E5M2 && magnitude > 0x7c);
}

/// A tensor's elements. Doubles cannot tell large 64-bit integers apart, so those are kept as well.
class Elements {
 public:
  explicit Elements(const Tensor& tensor) : dtype_(tensor.dtype()), data_(tensor.data()), values_(tensor.to_doubles()) {
    if (dtype_ == DType::String) strings_ = tensor.strings();
  }

  size_t size() const { return values_.size(); }

  bool accepts(const Elements& actual, size_t i, Tolerance tolerance) const {
    if (dtype_ == DType::String) return strings_[i] == actual.strings_[i];
    if (is_wide()) return bits(i) == actual.bits(i);
    const double expected = values_[i];
    const double value = actual.values_[i];
    if (same_value(expected, value)) return true;
    if (!has_fractions(dtype_)) return is_float8_nan(dtype_, expected) && is_float8_nan(dtype_, value);
    return std::isfinite(expected) &&
           std::abs(value - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
  }

  std::string text(size_t i) const {
    if (dtype_ == DType::String) return '"' + strings_[i] + '"';
    if (!is_wide()) return format("%.10g", values_[i]);
    return dtype_ == DType::Int64 ? std::to_string(static_cast<int64_t>(bits(i))) : std::to_string(bits(i));
  }

 private:
  bool is_wide() const { return dtype_ == DType::Int64 || dtype_ == DType::Uint64; }
  uint64_t bits(size_t i) const {
    uint64_t word = 0;
    std::memcpy(&word, &data_[i * sizeof word], sizeof word);
    return word;
  }

  DType dtype_;
  std::span<const std::byte> data_;
  std::vector<double> values_;
  std::span<const std::string> strings_;
};

std::vector<int64_t> index_at(size_t position, const std::vector<int64_t>& shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = static_cast<int64_t>(position % shape[axis]);
    position /= shape[axis];
  }
  return index;
}

}  // namespace

bool has_fractions(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::Bfloat16 || dtype == DType::Float32 || dtype == DType::Float64;
}

std::optional<std::string> mismatch(const Tensor& expected, const Tensor& actual, Tolerance tolerance) {
  if (!same_type(expected, actual)) return "expected " + type_text(expected) + ", got " + type_text(actual);
  const Elements wanted(expected);
  const Elements given(actual);
  size_t count = 0;
  size_t first = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted.accepts(given, i, tolerance) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  std::string text = format("%zu of %zu values differ, first at %s: expected %s, got %s", count, wanted.size(),
                            list_text(index_at(first, expected.shape())).c_str(), wanted.text(first).c_str(),
                            given.text(first).c_str());
  if (has_fractions(expected.dtype())) text += format(" (relative L2 error %.2g)", relative_error(expected, actual));
  return text;
}

double relative_error(const Tensor& expected, const Tensor& actual) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (!same_type(expected, actual)) return kInfinity;
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> given = actual.to_doubles();
  double distance = 0;
  double norm = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i]) && std::isfinite(given[i])) {
      distance += (given[i] - wanted[i]) * (given[i] - wanted[i]);
      norm += wanted[i] * wanted[i];
    } else if (!same_value(wanted[i], given[i])) {
      return kInfinity;
    }
  }
  return distance == 0 ? 0 : std::sqrt(distance / norm);
}

}  // namespace kiln::cli
