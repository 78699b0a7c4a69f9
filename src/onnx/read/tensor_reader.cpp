#include "onnx/read/tensor_reader.h"

#include <algorithm>
#include <charconv>

namespace kiln::onnx {
namespace {

/// Of a tensor that is unpacked in memory: a sparse one, or one of float6.
constexpr int64_t kMaxExpandedElements = int64_t{1} << 27;

std::string label_of(const TensorData& tensor) {
  return tensor.name.empty() ? "a tensor" : cat("tensor \"", tensor.name, '"');
}

/// The pieces of a repeated field. There is only one, unless the writer did not pack it.
Blob joined(const std::vector<Blob>& pieces) {
  if (pieces.size() == 1) return pieces[0];
  Bytes bytes;
  for (const Blob& piece : pieces) {
    const auto data = piece.read();
    bytes.insert(bytes.end(), data->begin(), data->end());
  }
  return Blob(std::move(bytes));
}

/// Each number holds the bits of one element, or a whole byte of elements that are narrower than that.
Blob from_integers(DType dtype, const Ints& numbers) {
  const int width = std::max(bits_of(dtype) / 8, 1);
  Bytes bytes;
  bytes.reserve(numbers.size() * width);
  for (const int64_t number : numbers) {
    const int64_t bits = dtype == DType::Bool ? static_cast<int64_t>(number != 0) : number;
    for (int i = 0; i < width; ++i) bytes.push_back(static_cast<std::byte>(bits >> (8 * i)));
  }
  return Blob(std::move(bytes));
}

int64_t stored_size(DType dtype, int64_t count) {
  return is_float6(dtype) ? (count * 6 + 7) / 8 : byte_size(dtype, count);
}

Blob from_sextets(const Blob& packed, int64_t count) {
  const auto source = packed.read();
  Bytes bytes(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto shift = i * 6 % 8;
    bytes[i] = (*source)[i * 6 / 8] >> shift;
    if (shift > 2) bytes[i] |= (*source)[i * 6 / 8 + 1] << (8 - shift);
    bytes[i] &= std::byte{0x3f};
  }
  return Blob(std::move(bytes));
}

bool stays_in_folder(std::string_view location) {
  // A colon marks a URL or a drive, and a percent sign could hide a dot or a slash from this check.
  if (location.find_first_of(std::string_view(":%\0", 3)) != std::string_view::npos) return false;
  if (location.empty() || location[0] == '/' || location[0] == '\\') return false;
  for (size_t start = 0; start < location.size();) {
    const size_t end = std::min(location.find_first_of("/\\", start), location.size());
    if (location.substr(start, end - start) == "..") return false;
    start = end + 1;
  }
  return true;
}

/// Where the element with this number lies in the dense tensor.
int64_t sparse_position(const TensorData& dense, std::span<const int64_t> extents, const Bytes& indices,
                        int64_t element) {
  int64_t position = 0;
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    const int64_t index = read_element(DType::Int64, indices.data(), element * std::ssize(extents) + axis).integer;
    require(index >= 0 && index < extents[axis], "sparse ", label_of(dense), ": index ", index, " lies outside ",
            dense.dims);
    position = position * extents[axis] + index;
  }
  return position;
}

}  // namespace

std::pair<std::string, std::string> read_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    if (message.field() == 1) entry.first = message.text();
    if (message.field() == 2) entry.second = message.text();
  }
  return entry;
}

int64_t byte_count(const Entries& entries, const std::string& key, int64_t absent) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return absent;
  const std::string& text = entry->second;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? value : -1;
}

int64_t checked_count(const Ints& dims, std::string_view what) {
  require(dims.size() <= kMaxRank, what, ": has rank ", dims.size(), ", and the limit is ", kMaxRank);
  int64_t count = 1;
  for (const int64_t dim : dims) {
    require(dim >= 0, what, ": has a negative dimension in ", dims);
    require(dim <= kMaxElements / count, what, ": ", dims, " is past the limit of ", kMaxElements, " elements");
    count *= std::max<int64_t>(dim, 1);
  }
  return std::count(dims.begin(), dims.end(), 0) == 0 ? count : 0;
}

TensorData TensorReader::dense(Message message) {
  StoredTensor stored;
  bool is_external = false;
  Entries entries;
  while (message.next()) {
    switch (message.field()) {
      case 1: message.append_integers(stored.dims); break;
      case 2: stored.type_code = message.integer(); break;
      case 4: stored.reals.push_back(message.fixed_values(4)); break;
      case 10: stored.reals.push_back(message.fixed_values(8)); break;
      case 5:
      case 7:
      case 11: message.append_integers(stored.integers); break;
      case 6: stored.strings.push_back(message.text()); break;
      case 8: stored.name = message.text(); break;
      case 9: stored.raw = message.blob(); break;
      case 13: entries.insert(read_entry(message.message())); break;
      case 14: is_external = message.integer() == 1; break;
      default: break;
    }
  }
  if (is_external) stored.external = std::move(entries);
  return dense(std::move(stored));
}

TensorData TensorReader::dense(StoredTensor stored) {
  TensorData tensor{.name = std::move(stored.name), .dims = std::move(stored.dims)};
  const std::string label = label_of(tensor);
  const std::optional<DType> dtype = dtype_from_onnx(stored.type_code);
  if (!dtype) {
    fail(label, ": has element type ", stored.type_code,
         ", and only real numbers, integers, bools and strings are supported");
  }
  tensor.dtype = *dtype;
  const int64_t count = checked_count(tensor.dims, label);
  const bool is_packed = stored.external || stored.raw;
  const int64_t size = is_packed ? stored_size(tensor.dtype, count) : byte_size(tensor.dtype, count);
  if (tensor.dtype == DType::String) {
    require(std::ssize(stored.strings) == count, label, ": ", tensor.dims, " takes ", count, " strings, but it has ",
            stored.strings.size());
    Ints codes;
    for (const std::string& string : stored.strings) codes.push_back(vocabulary_.add(string));
    tensor.data = from_integers(tensor.dtype, codes);
  } else if (stored.external) {
    tensor.data = external(tensor, *stored.external, size);
  } else if (stored.raw) {
    tensor.data = *stored.raw;
  } else {
    const bool in_reals = tensor.dtype == DType::Float32 || tensor.dtype == DType::Float64;
    tensor.data = in_reals ? joined(stored.reals) : from_integers(tensor.dtype, stored.integers);
  }
  require(tensor.data.size() == size, label, ": ", tensor.dtype, tensor.dims, " takes ", size,
          " bytes, but its data has ", tensor.data.size());
  if (is_packed && is_float6(tensor.dtype)) {
    require(count <= kMaxExpandedElements, label, ": ", tensor.dims, " is past the limit of ", kMaxExpandedElements,
            " float6 elements");
    tensor.data = from_sextets(tensor.data, count);
  }
  return tensor;
}

Blob TensorReader::external(const TensorData& tensor, const Entries& entries, int64_t size) {
  const auto named = entries.find("location");
  require(named != entries.end(), label_of(tensor), ": has external data without a location");
  const std::string& location = named->second;
  const std::string label = cat(label_of(tensor), ": external data \"", location, '"');
  require(stays_in_folder(location), label, " is not a relative path within the model's folder");

  const auto number = [&](const std::string& key, int64_t absent) {
    const int64_t value = byte_count(entries, key, absent);
    if (value < 0) fail(label, " has the ", key, " \"", entries.at(key), "\", which is no number of bytes");
    return value;
  };
  const int64_t offset = number("offset", 0);
  const int64_t length = number("length", size);
  require(length == size, label, " has the length ", length, ", but ", tensor.dtype, tensor.dims, " takes ", size,
          " bytes");

  std::shared_ptr<const Source>& file = files_[location];
  if (!file && open_) file = open_(location);
  require(file != nullptr, label, " is missing");
  require(offset <= file->size() - size, label, " is too short: it has ", file->size(), " bytes, and the tensor takes ",
          size, " from offset ", offset);
  if (size == 0) return {};
  const Blob handle(file, offset, size);
  return size > kMaxCopiedBytes ? handle : Blob(*handle.read());
}

TensorData TensorReader::sparse(Message message) {
  std::optional<TensorData> values;
  TensorData indices{.dtype = DType::Int64, .dims = {0}};
  Ints dims;
  while (message.next()) {
    if (message.field() == 1) values = dense(message.message());
    if (message.field() == 2) indices = dense(message.message());
    if (message.field() == 3) message.append_integers(dims);
  }
  if (!values) fail("a sparse tensor has no values");
  return scattered(*values, indices, dims);
}

TensorData scattered(const TensorData& values, const TensorData& indices, const Ints& dims) {
  TensorData tensor{.name = values.name, .dtype = values.dtype, .dims = dims};
  const std::string label = "sparse " + label_of(tensor);
  const int64_t count = checked_count(dims, label);
  require(count <= kMaxExpandedElements, label, ": ", dims, " is past the limit of ", kMaxExpandedElements,
          " elements");
  const int64_t stored = checked_count(values.dims, label);
  const bool flat = indices.dims == Ints{stored};
  require(indices.dtype == DType::Int64 && (flat || indices.dims == Ints{stored, std::ssize(dims)}), label,
          ": expected int64 indices for ", stored, " values, got ", indices.dtype, indices.dims);

  const Ints extents = flat ? Ints{count} : dims;
  const auto index_bytes = indices.data.read();
  const auto value_bytes = values.data.read();
  Bytes bytes(byte_size(tensor.dtype, count));
  for (int64_t i = 0; i < stored; ++i) {
    write_element(tensor.dtype, bytes.data(), sparse_position(tensor, extents, *index_bytes, i),
                  read_element(tensor.dtype, value_bytes->data(), i));
  }
  tensor.data = Blob(std::move(bytes));
  return tensor;
}

void complete(Attribute& attribute, Vocabulary& vocabulary) {
  using enum Attribute::Type;
  if (attribute.type == Float) attribute.floats.resize(1);
  if (attribute.type == Int) attribute.ints.resize(1);
  if (attribute.type == String) attribute.strings.resize(1);
  if ((attribute.type == Tensor && !attribute.tensor) || (attribute.type == Graph && !attribute.graph))
    attribute.type = Other;
  if (attribute.type != String && attribute.type != Strings) return;
  attribute.ints.clear();
  for (const std::string& string : attribute.strings) attribute.ints.push_back(vocabulary.add(string));
}

TensorData read_tensor(const std::shared_ptr<const Source>& source, Vocabulary& vocabulary) {
  require(source->size() > 0, "the file is no ONNX tensor: it is empty");
  Window window(source);
  try {
    return TensorReader({}, vocabulary).dense(Message(window));
  } catch (const WireError& error) {
    fail("the file is no ONNX tensor: ", error.what());
  }
}

}  // namespace kiln::onnx
