#pragma once

#include <algorithm>

#include "base/blob.h"

namespace kiln::runtime {

class MemorySource final : public Source {
 public:
  explicit MemorySource(Bytes bytes) : bytes_(std::move(bytes)) {}
  int64_t size() const override { return std::ssize(bytes_); }
  void read(int64_t offset, std::span<std::byte> into) const override {
    std::copy_n(bytes_.data() + offset, into.size(), into.data());
  }

 private:
  Bytes bytes_;
};

}  // namespace kiln::runtime
