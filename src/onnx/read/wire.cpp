#include "onnx/read/wire.h"

#include <algorithm>
#include <cstring>

namespace kiln::onnx {
namespace {

constexpr int64_t kMaxVarintBytes = 10;

template <class... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  throw WireError(cat(parts...));
}

}  // namespace

const char* Window::view(int64_t offset, int64_t size) {
  if (offset < start_ || offset + size > start_ + std::ssize(buffer_)) {
    buffer_.resize(std::min(std::max(size, kBytes), size_ - offset));
    start_ = offset;
    if (!buffer_.empty()) source_->read(offset, buffer_);
  }
  return reinterpret_cast<const char*>(buffer_.data()) + (offset - start_);
}

Blob Window::blob(int64_t offset, int64_t size) {
  if (size > kMaxCopiedBytes) return {source_, offset, size};
  const auto* bytes = reinterpret_cast<const std::byte*>(view(offset, size));
  return Blob(Bytes(bytes, bytes + size));
}

bool Message::next() {
  if (position_ == end_) return false;
  const int64_t start = position_;
  const uint64_t key = read_varint();
  field_ = key >> 3;
  wire_ = static_cast<Wire>(key & 7);
  if (field_ != 0) {
    switch (wire_) {
      case Wire::Varint: varint_ = read_varint(); return true;
      case Wire::Fixed64: skip_payload(8); return true;
      case Wire::Delimited: skip_payload(read_varint()); return true;
      case Wire::Fixed32: skip_payload(4); return true;
    }
  }
  malformed("no protobuf field starts at byte ", start);
}

uint64_t Message::read_varint() {
  const int64_t available = std::min(kMaxVarintBytes, end_ - position_);
  const char* const bytes = window_->view(position_, available);
  uint64_t value = 0;
  for (int64_t i = 0; i < available; ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      position_ += i + 1;
      return value;
    }
  }
  if (available < kMaxVarintBytes) overrun();
  malformed("the number at byte ", position_, " is too long");
}

void Message::skip_payload(uint64_t size) {
  if (size > static_cast<uint64_t>(end_ - position_)) overrun();
  payload_ = position_;
  position_ += static_cast<int64_t>(size);
}

void Message::overrun() const {
  if (end_ == window_->size()) malformed("it is truncated: it ends after ", end_, " bytes, in the middle of a field");
  malformed("the field at byte ", position_, " runs past the end of its message");
}

void Message::expect(Wire wire) const {
  if (wire_ != wire) malformed("field ", field_, ", which ends at byte ", position_, ", has the wrong wire type");
}

int64_t Message::integer() const {
  expect(Wire::Varint);
  return static_cast<int64_t>(varint_);
}

float Message::real() const {
  expect(Wire::Fixed32);
  float value = 0;
  std::memcpy(&value, window_->view(payload_, sizeof value), sizeof value);
  return value;
}

std::string Message::text() const {
  expect(Wire::Delimited);
  const int64_t size = position_ - payload_;
  return {window_->view(payload_, size), static_cast<size_t>(size)};
}

Message Message::message() const {
  expect(Wire::Delimited);
  return {*window_, payload_, position_};
}

Blob Message::blob() const {
  expect(Wire::Delimited);
  return window_->blob(payload_, position_ - payload_);
}

void Message::append_integers(std::vector<int64_t>& list) const {
  if (wire_ == Wire::Varint) {
    list.push_back(integer());
    return;
  }
  Message packed = message();
  while (packed.position_ != packed.end_) list.push_back(static_cast<int64_t>(packed.read_varint()));
}

Blob Message::fixed_values(int width) const {
  if (wire_ != Wire::Delimited) expect(width == 4 ? Wire::Fixed32 : Wire::Fixed64);
  if ((position_ - payload_) % width != 0) malformed("the list at byte ", payload_, " ends in the middle of a number");
  return window_->blob(payload_, position_ - payload_);
}

}  // namespace kiln::onnx
