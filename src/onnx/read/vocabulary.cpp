#include "onnx/read/vocabulary.h"

namespace kiln::onnx {

Vocabulary::Vocabulary() {
  add("");
  add("_Unused");
}

int64_t Vocabulary::add(const std::string& string) {
  const auto [entry, is_new] = codes_.try_emplace(string, size());
  if (is_new) strings_.push_back(string);
  return entry->second;
}

std::optional<int64_t> Vocabulary::find(const std::string& string) const {
  const auto entry = codes_.find(string);
  return entry == codes_.end() ? std::nullopt : std::optional(entry->second);
}

}  // namespace kiln::onnx
