#include "backend/wgsl/buffer_access.h"

#include <algorithm>

#include "backend/wgsl/operations.h"
#include "base/text.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kLanes = "xyzw";

std::string lane_of(const std::string& vector, int lane, int width) {
  return width == 1 ? vector : cat(vector, '.', kLanes[lane]);
}

std::string vector_of(const std::string& type, const std::vector<std::string>& parts) {
  return parts.size() == 1 ? parts[0] : cat(type, '(', join(parts, ", "), ')');
}

}  // namespace

std::string BufferAccess::name() const { return cat("buffer", binding_); }

std::string BufferAccess::reader(int width) {
  read_widths_ |= width;
  return cat("read", binding_, "_x", width);
}

std::string BufferAccess::words_reader() {
  reads_words_ = true;
  return cat("read", binding_, "_words");
}

std::string BufferAccess::raw_reader() {
  reads_raw_ = true;
  return cat("read", binding_, "_raw");
}

std::string BufferAccess::unpacker() const { return cat("unpack", binding_); }

std::string BufferAccess::raw_within(const std::string& words, int place) const {
  const int start = place * bits(4);
  return cat(words, '.', kLanes.substr(start / 32, this->words(4)), start % 32 == 0 ? "" : cat(" >> ", start % 32));
}

std::string BufferAccess::writer(int width) {
  write_widths_ |= width;
  return cat("write", binding_, "_x", width);
}

std::string BufferAccess::updater(std::optional<Reducer> reducer) {
  is_updated_ = true;
  reducer_ = reducer;
  return cat("update", binding_);
}

// Threads that share a word can only change their parts of it atomically.
bool BufferAccess::is_atomic() const {
  return is_updated_ || (write_widths_ != 0 && shares_words(write_widths_ & -write_widths_));
}

// Writing part of a vector may rewrite all of it, so the narrowest write bounds the array's element.
int BufferAccess::unit_words() const {
  if (is_atomic()) return 1;
  if (write_widths_ != 0) return words(write_widths_ & -write_widths_);
  if (reads_words_) return 4;
  return words(reads_raw_ || read_widths_ >= 4 ? 4 : read_widths_ >= 2 ? 2 : 1);
}

// The words that hold vector i, with its bits lowest.
std::string BufferAccess::fetch(int width) const {
  const int unit = unit_words();
  const auto word = [&](const std::string& at) {
    if (is_atomic()) return cat("atomicLoad(&", name(), '[', at, "])");
    return unit == 1 ? cat(name(), '[', at, ']') : cat(name(), "[(", at, ") / ", unit, "][(", at, ") % ", unit, ']');
  };
  if (const int sharing = 32 / bits(width); sharing > 1) {
    return cat(word(cat("i / ", sharing)), " >> (i % ", sharing, " * ", bits(width), ')');
  }
  if (words(width) == unit && !is_atomic()) return name() + "[i]";
  std::vector<std::string> parts;
  for (int k = 0; k < words(width); ++k)
    parts.push_back(word(words(width) == 1 ? "i" : cat("i * ", words(width), " + ", k)));
  return vector_of(type_name(Type::U32, words(width)), parts);
}

// The value of the words in `raw`.
std::string BufferAccess::decoded(int width) const {
  const Type type = compute_type(dtype_);
  const int size = bits_of(dtype_);
  if (size >= 32) return cat("bitcast<", type_name(type, width), ">(raw)");
  if (dtype_ == DType::Float16) {
    if (width == 4) return "vec4f(unpack2x16float(raw.x), unpack2x16float(raw.y))";
    return width == 2 ? "unpack2x16float(raw)" : "unpack2x16float(raw).x";
  }
  std::vector<std::string> lanes;
  for (int lane = 0; lane < width; ++lane) {
    const std::string word = lane_of("raw", lane * size / 32, words(width));
    const std::string field = cat("extractBits(", type == Type::I32 ? cat("bitcast<i32>(", word, ')') : word, ", ",
                                  lane * size % 32, ", ", size, ')');
    lanes.push_back(type == Type::Bool  ? field + " != 0"
                    : type == Type::F32 ? cat("bitcast<f32>(", field, " << 16)")
                                        : field);
  }
  return vector_of(type_name(type, width), lanes);
}

// The words for a value, with zeros above it.
std::string BufferAccess::encoded(Library& library, int width, const std::string& value) const {
  const int size = bits_of(dtype_);
  const std::string words_type = type_name(Type::U32, words(width));
  if (size >= 32) return cat("bitcast<", words_type, ">(", value, ')');
  std::vector<std::string> parts(words(width));
  if (dtype_ == DType::Float16) {
    for (int k = 0; k < words(width); ++k) {
      const std::string pair =
          width == 1 ? cat("vec2f(", value, ", 0)") : cat(value, '.', kLanes.substr(k == 0 ? 0 : 2, 2));
      parts[k] = library.call("pack_float16", {&pair, 1});
    }
    return vector_of(words_type, parts);
  }
  for (int lane = 0; lane < width; ++lane) {
    const std::string element = lane_of(value, lane, width);
    const std::string field = dtype_ == DType::Bfloat16
                                  ? cat("(bitcast<u32>(", library.call("round_to_bfloat16", {&element, 1}), ") >> 16)")
                                  : cat("(u32(", element, ") & ", (1 << size) - 1, ')');
    std::string& part = parts[lane * size / 32];
    part += cat(part.empty() ? "" : " | ", '(', field, " << ", lane * size % 32, ')');
  }
  return vector_of(words_type, parts);
}

std::string BufferAccess::write_body(Library& library, int width) const {
  std::string text = cat("  let raw = ", encoded(library, width, "value"), ";\n");
  if (const int sharing = 32 / bits(width); sharing > 1) {
    const std::string word = cat('&', name(), "[i / ", sharing, ']');
    return text + cat("  let shift = i % ", sharing, " * ", bits(width), ";\n  atomicAnd(", word, ", ~(",
                      (1 << bits(width)) - 1, "u << shift));\n  atomicOr(", word, ", raw << shift);\n");
  }
  const int unit = unit_words();
  const int units = words(width) / unit;
  for (int k = 0; k < units; ++k) {
    const std::string place = units == 1 ? name() + "[i]" : cat(name(), "[i * ", units, " + ", k, ']');
    const std::string part = units == 1 ? "raw" : cat("raw.", kLanes.substr(static_cast<size_t>(k) * unit, unit));
    text += is_atomic() ? cat("  atomicStore(&", place, ", ", part, ");\n") : cat("  ", place, " = ", part, ";\n");
  }
  return text;
}

std::string BufferAccess::update_body(Library& library) const {
  // Unlike the loop below, this takes no longer where many threads meet.
  if (dtype_ == DType::Uint32 && reducer_ == Reducer::Max) return cat("  atomicMax(&", name(), "[i], value);\n");
  const std::string combined =
      reducer_ ? combination(library, *reducer_, compute_type(dtype_), "current", "value") : "value";
  const int sharing = 32 / bits(1);
  const std::string word = cat('&', name(), "[i / ", sharing, ']');
  return cat("  let shift = i % ", sharing, " * ", bits(1), ";\n  loop {\n    let old = atomicLoad(", word,
             ");\n    let raw = old >> shift;\n    let current = ", decoded(1), ";\n    let combined = ", combined,
             ";\n    let word = insertBits(old, ", encoded(library, 1, "combined"), ", shift, ", bits(1),
             ");\n    if (atomicCompareExchangeWeak(", word, ", old, word).exchanged) { break; }\n  }\n");
}

std::string BufferAccess::declarations(Library& library) const {
  const Type type = compute_type(dtype_);
  std::string text =
      cat("@group(0) @binding(", binding_, ") var<storage", is_written() ? ", read_write" : "", "> ", name(),
          ": array<", is_atomic() ? "atomic<u32>" : type_name(Type::U32, unit_words()), ">;  // ", dtype_, '\n');
  for (const int width : {1, 2, 4}) {
    if ((read_widths_ & width) != 0) {
      text += cat("fn read", binding_, "_x", width, "(i: u32) -> ", type_name(type, width),
                  " {\n  let raw = ", fetch(width), ";\n  return ", decoded(width), ";\n}\n");
    }
    if ((write_widths_ & width) != 0) {
      text += cat("fn write", binding_, "_x", width, "(i: u32, value: ", type_name(type, width), ") {\n",
                  write_body(library, width), "}\n");
    }
  }
  const std::string raw_type = type_name(Type::U32, words(4));
  if (reads_words_)
    text += cat("fn read", binding_, "_words(i: u32) -> vec4u {\n  return ", fetch(128 / bits(1)), ";\n}\n");
  if (reads_raw_) text += cat("fn read", binding_, "_raw(i: u32) -> ", raw_type, " {\n  return ", fetch(4), ";\n}\n");
  if (reads_words_ || reads_raw_) {
    text +=
        cat("fn ", unpacker(), "(raw: ", raw_type, ") -> ", type_name(type, 4), " {\n  return ", decoded(4), ";\n}\n");
  }
  if (is_updated_) {
    text += cat("fn update", binding_, "(i: u32, value: ", type_name(type), ") {\n", update_body(library), "}\n");
  }
  return text + '\n';
}

}  // namespace kiln::wgsl
