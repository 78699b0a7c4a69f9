#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kiln::onnx {

/// Numbers strings, so that kernels can move and compare them as integers.
class Vocabulary {
 public:
  /// The code of "_Unused", which ONNX's encoders give by default. The empty string is 0, as any padding is.
  static constexpr int64_t kUnused = 1;

  Vocabulary();

  /// The string's code, which is a new one unless it is known.
  int64_t add(const std::string& string);
  std::optional<int64_t> find(const std::string& string) const;
  int64_t size() const { return std::ssize(strings_); }
  const std::string& operator[](int64_t code) const { return strings_[code]; }

 private:
  std::map<std::string, int64_t> codes_;
  std::vector<std::string> strings_;
};

}  // namespace kiln::onnx
