#pragma once

#include <string>

#include "base/blob.h"
#include "base/error.h"

// The protobuf wire format, read from a Source so that a field that is skipped is never fetched.
namespace kiln::onnx {

/// Bytes that are not the protobuf they should be.
class WireError : public Error {
 public:
  using Error::Error;
};

/// A source, with a buffer over the part that was read last.
class Window {
 public:
  /// The least that it reads at a time.
  static constexpr int64_t kBytes = 4096;

  explicit Window(std::shared_ptr<const Source> source) : source_(std::move(source)), size_(source_->size()) {}

  int64_t size() const { return size_; }
  /// Valid until the next call.
  const char* view(int64_t offset, int64_t size);
  /// A copy where that is small, else a handle.
  Blob blob(int64_t offset, int64_t size);

 private:
  std::shared_ptr<const Source> source_;
  int64_t size_;
  Bytes buffer_;
  int64_t start_ = 0;
};

/// A cursor over the fields of one message. Reading a field as the wrong wire type is an error.
class Message {
 public:
  explicit Message(Window& window) : Message(window, 0, window.size()) {}

  /// Moves to the next field, if there is one.
  bool next();
  uint64_t field() const { return field_; }
  bool is_delimited() const { return wire_ == Wire::Delimited; }
  /// Where the current field ends, and where its payload starts if it is delimited.
  int64_t position() const { return position_; }
  int64_t payload() const { return payload_; }

  int64_t integer() const;
  float real() const;
  std::string text() const;
  Message message() const;
  Blob blob() const;
  // Repeated fields, packed or not.
  void append_integers(std::vector<int64_t>& list) const;
  /// The bytes of the values, each of which takes `width`.
  Blob fixed_values(int width) const;

 private:
  enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

  Message(Window& window, int64_t begin, int64_t end) : window_(&window), position_(begin), end_(end) {}
  uint64_t read_varint();
  void skip_payload(uint64_t size);
  void expect(Wire wire) const;
  [[noreturn]] void overrun() const;

  Window* window_;
  int64_t position_;  // past the current field
  int64_t end_;
  uint64_t field_ = 0;
  Wire wire_ = Wire::Varint;
  uint64_t varint_ = 0;
  int64_t payload_ = 0;
};

/// Data above this size stays in its source.
constexpr int64_t kMaxCopiedBytes = 1024;

}  // namespace kiln::onnx
