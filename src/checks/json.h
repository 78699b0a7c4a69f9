#pragma once

#include "base/text.h"
#include "kiln/checks.h"

// Written by hand, since a JSON library would not earn its bytes in the browser build.
namespace kiln::checks {

/// A value as JSON text. Each struct's constructor is where that struct is written.
struct Json {
  Json() = default;
  /// Bytes that are no UTF-8 become U+FFFD.
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}
  Json(bool flag) : text(flag ? "true" : "false") {}
  Json(int number) : text(cat(number)) {}
  Json(int64_t number) : text(cat(number)) {}
  /// Null unless it is finite.
  Json(double number);
  Json(DType dtype) : Json(name_of(dtype)) {}

  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  template <class T>
  Json(const std::vector<T>& list) : text("[") {
    for (const T& item : list) text.append(text.size() > 1 ? "," : "").append(Json(item).text);
    text += ']';
  }

  Json(const AdapterInfo& adapter);
  Json(const Dimension& dimension);
  Json(const ValueInfo& value);
  Json(const Report& report);
  Json(const Report::Note& note);
  Json(const Report::Fallback& fallback);
  Json(const Report::Kernel& kernel);
  Json(const Verification& verification);
  Json(const Verification::Output& output);
  Json(const Verification::Divergence& divergence);
  Json(const Profile::Kernel& kernel);
  Json(const Profile::Total& total);
  Json(const Profile::Transfer& transfer);
  Json(const Benchmark::Times& times);

  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members);

  std::string text = "null";
};

}  // namespace kiln::checks
