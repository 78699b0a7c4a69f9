#include "onnx/read/flat_buffer.h"

#include <algorithm>

namespace kiln::onnx {
namespace {

/// Real files share names and layouts, and are read about twice over.
constexpr int64_t kMostReadings = 16;
constexpr int64_t kWord = 4;

}  // namespace

// References reach 4 GB, and a host may not know a file's size.
FlatBuffer::FlatBuffer(Window& window)
    : window_(window), bytes_left_(kMostReadings * std::min<int64_t>(window.size() + Window::kBytes, UINT32_MAX)) {}

void FlatBuffer::check(int64_t offset, int64_t size) const {
  if (offset >= 0 && offset + size <= window_.size()) return;
  throw WireError(cat("it is truncated or corrupt: it has ", window_.size(), " bytes, and refers to ", size,
                      " from byte ", offset));
}

void FlatBuffer::spend(int64_t size) {
  bytes_left_ -= size;
  if (bytes_left_ < 0) throw WireError("it is corrupt: it refers to the same parts over and over");
}

void FlatBuffer::read(int64_t offset, void* into, int64_t size) {
  check(offset, size);
  spend(size);
  for (int64_t done = 0; done < size;) {
    const int64_t start = (offset + done) / Window::kBytes * Window::kBytes;
    const int64_t length = std::min(Window::kBytes, window_.size() - start);
    std::string& page = pages_[start];
    if (page.empty()) page.assign(window_.view(start, length), length);
    done += static_cast<int64_t>(page.copy(static_cast<char*>(into) + done, size - done, offset + done - start));
  }
}

Blob FlatBuffer::blob(int64_t offset, int64_t size) {
  spend(size);
  return window_.blob(offset, size);
}

int64_t FlatBuffer::length(int64_t offset, int64_t width) {
  const int64_t count = number<uint32_t>(offset);
  check(offset + kWord, count * width);
  return count;
}

std::string FlatBuffer::text(int64_t offset) {
  std::string string(length(offset, 1), '\0');
  read(offset + kWord, string.data(), std::ssize(string));
  return string;
}

// A table starts with the distance back to its layout, which has its own size, the table's, and each field's place.
int64_t Table::find(int field) const {
  if (start_ == 0) return 0;
  const int64_t layout = start_ - buffer_->number<int32_t>(start_);
  const int64_t entry = 2 * (int64_t{field} + 2);
  const int64_t place = entry < buffer_->number<uint16_t>(layout) ? buffer_->number<uint16_t>(layout + entry) : 0;
  return place == 0 ? 0 : start_ + place;
}

int64_t Table::target(int field) const {
  const int64_t place = find(field);
  return place == 0 ? 0 : buffer_->follow(place);
}

std::pair<int64_t, int64_t> Table::elements(int field, int64_t width) const {
  const int64_t vector = target(field);
  return {vector + kWord, vector == 0 ? 0 : buffer_->length(vector, width)};
}

std::string Table::text(int field) const {
  const int64_t string = target(field);
  return string == 0 ? "" : buffer_->text(string);
}

std::vector<std::string> Table::texts(int field) const {
  const auto [start, count] = elements(field, kWord);
  std::vector<std::string> list(count);
  for (int64_t i = 0; i < count; ++i) list[i] = buffer_->text(buffer_->follow(start + i * kWord));
  return list;
}

Blob Table::blob(int field) const {
  const auto [start, count] = elements(field, 1);
  return buffer_->blob(start, count);
}

std::vector<Table> Table::tables(int field) const {
  const auto [start, count] = elements(field, kWord);
  std::vector<Table> list;
  list.reserve(count);
  for (int64_t i = 0; i < count; ++i) list.push_back({*buffer_, buffer_->follow(start + i * kWord)});
  return list;
}

}  // namespace kiln::onnx
