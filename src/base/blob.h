#pragma once

#include <memory>
#include <vector>

#include "kiln/source.h"

namespace kiln {

using Bytes = std::vector<std::byte>;

/// A constant's data: bytes in memory, or a range of a source that is read only when needed. Cheap to copy.
class Blob {
 public:
  Blob() = default;
  explicit Blob(Bytes bytes);
  Blob(std::shared_ptr<const Source> source, int64_t offset, int64_t size);

  int64_t size() const { return size_; }
  /// Null where the bytes are in memory.
  const Source* source() const { return source_.get(); }
  int64_t offset() const { return offset_; }
  /// Up to `size` bytes from `start` on.
  Blob slice(int64_t start, int64_t size) const;
  /// A handle reads its source at each call and keeps nothing.
  std::shared_ptr<const Bytes> read() const;

 private:
  std::shared_ptr<const Bytes> bytes_ = std::make_shared<Bytes>();
  std::shared_ptr<const Source> source_;
  int64_t offset_ = 0;
  int64_t size_ = 0;
};

}  // namespace kiln
