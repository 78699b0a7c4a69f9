#pragma once

#include <unordered_map>

#include "onnx/read/wire.h"

// The FlatBuffers format, read from a Source. Its own library needs the whole file in memory, weights included.
namespace kiln::onnx {

/// Any read outside the file is a WireError.
class FlatBuffer {
 public:
  explicit FlatBuffer(Window& window);

  void read(int64_t offset, void* into, int64_t size);
  Blob blob(int64_t offset, int64_t size);
  template <class T>
  T number(int64_t offset) {
    T value{};
    read(offset, &value, sizeof value);
    return value;
  }
  /// Where the reference at `offset` leads.
  int64_t follow(int64_t offset) { return offset + number<uint32_t>(offset); }
  /// Of the vector or string at `offset`, whose elements follow and take `width` bytes each.
  int64_t length(int64_t offset, int64_t width);
  std::string text(int64_t offset);

 private:
  void check(int64_t offset, int64_t size) const;
  void spend(int64_t size);

  Window& window_;
  /// Reading jumps between tables, their layouts and their strings.
  std::unordered_map<int64_t, std::string> pages_;
  /// Any number of references may lead to one place, so a small file could otherwise take any time and memory.
  int64_t bytes_left_;
};

/// Fields are numbered as in the schema. One that is left out reads as zero or as empty, and so does all of such a
/// table.
class Table {
 public:
  /// The root.
  explicit Table(FlatBuffer& buffer) : Table(buffer, buffer.follow(0)) {}

  bool has(int field) const { return find(field) != 0; }
  template <class T>
  T number(int field) const {
    const int64_t place = find(field);
    return place == 0 ? T{} : buffer_->number<T>(place);
  }
  template <class T>
  std::vector<T> numbers(int field) const {
    const auto [start, count] = elements(field, sizeof(T));
    std::vector<T> list(count);
    buffer_->read(start, list.data(), count * static_cast<int64_t>(sizeof(T)));
    return list;
  }
  std::string text(int field) const;
  std::vector<std::string> texts(int field) const;
  Blob blob(int field) const;
  Table table(int field) const { return {*buffer_, target(field)}; }
  std::vector<Table> tables(int field) const;

 private:
  Table(FlatBuffer& buffer, int64_t start) : buffer_(&buffer), start_(start) {}
  // Both give 0 where it is left out.
  int64_t find(int field) const;
  int64_t target(int field) const;
  /// Where they start, and their number.
  std::pair<int64_t, int64_t> elements(int field, int64_t width) const;

  FlatBuffer* buffer_;
  int64_t start_;
};

}  // namespace kiln::onnx
