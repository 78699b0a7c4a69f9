#pragma once

#include "backend/wgsl/library.h"

namespace kiln::wgsl {

/// How one shader uses one buffer, from which follow its declaration and the functions that read and write it.
/// Every buffer is bound as words, so no element type needs an optional feature.
class BufferAccess {
 public:
  BufferAccess(int binding, DType dtype) : binding_(binding), dtype_(dtype) {}

  // Each returns a function's name. Positions count aligned vectors of `width` elements.
  std::string reader(int width);
  std::string writer(int width);
  /// Positions count 16 bytes, which come as a vec4u.
  std::string words_reader();
  /// Gives a vector of four narrow elements as its words, with its bits lowest.
  std::string raw_reader();
  /// Turns those into the vector.
  std::string unpacker() const;
  /// WGSL for the words of one such vector among 16 bytes.
  std::string raw_within(const std::string& words, int place) const;
  /// Atomically combines one element of at most 32 bits with what is there, or without a reducer replaces it.
  std::string updater(std::optional<Reducer> reducer);

  bool is_written() const { return write_widths_ != 0 || is_updated_; }
  bool shares_words(int width) const { return bits(width) < 32; }
  std::string declarations(Library& library) const;

 private:
  std::string name() const;
  int bits(int width) const { return bits_of(dtype_) * width; }
  int words(int width) const { return bits(width) < 32 ? 1 : bits(width) / 32; }
  bool is_atomic() const;
  int unit_words() const;
  std::string fetch(int width) const;
  std::string decoded(int width) const;
  std::string encoded(Library& library, int width, const std::string& value) const;
  std::string write_body(Library& library, int width) const;
  std::string update_body(Library& library) const;

  int binding_;
  DType dtype_;
  int read_widths_ = 0;  // widths are powers of two, and serve as bits
  int write_widths_ = 0;
  bool reads_words_ = false;
  bool reads_raw_ = false;
  bool is_updated_ = false;
  std::optional<Reducer> reducer_;
};

}  // namespace kiln::wgsl
