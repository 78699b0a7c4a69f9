#include "base/blob.h"

#include <algorithm>

namespace kiln {

Blob::Blob(Bytes bytes) : bytes_(std::make_shared<Bytes>(std::move(bytes))), size_(std::ssize(*bytes_)) {}

Blob::Blob(std::shared_ptr<const Source> source, int64_t offset, int64_t size)
    : bytes_(nullptr), source_(std::move(source)), offset_(offset), size_(size) {}

Blob Blob::slice(int64_t start, int64_t size) const {
  const int64_t end = std::min(start + size, size_);
  if (start >= end) return {};
  if (source_) return {source_, offset_ + start, end - start};
  return Blob(Bytes(bytes_->begin() + start, bytes_->begin() + end));
}

std::shared_ptr<const Bytes> Blob::read() const {
  if (!source_) return bytes_;
  auto bytes = std::make_shared<Bytes>(static_cast<size_t>(size_));
  source_->read(offset_, *bytes);
  return bytes;
}

}  // namespace kiln
