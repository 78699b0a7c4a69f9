#pragma once

#include "onnx/read/model.h"
#include "onnx/read/wire.h"

namespace kiln::onnx {

/// What a tensor says of its external data.
using Entries = std::map<std::string, std::string>;

std::pair<std::string, std::string> read_entry(Message message);
/// The entry `key`, or `absent`. Negative where it is no number of bytes.
int64_t byte_count(const Entries& entries, const std::string& key, int64_t absent);

/// A tensor as a file has it. Its elements are in one of the members after `dims`.
struct StoredTensor {
  std::string name;
  int64_t type_code = 0;
  Ints dims;
  std::optional<Entries> external;
  std::optional<Blob> raw;
  std::vector<Blob> reals;
  Ints integers;
  std::vector<std::string> strings;
};

/// Reads tensors in all their encodings, and opens each file of external data once.
class TensorReader {
 public:
  TensorReader(ExternalData external_data, Vocabulary& vocabulary)
      : open_(std::move(external_data)), vocabulary_(vocabulary) {}

  TensorData dense(StoredTensor stored);
  TensorData dense(Message message);
  TensorData sparse(Message message);

 private:
  Blob external(const TensorData& tensor, const Entries& entries, int64_t size);

  ExternalData open_;
  Vocabulary& vocabulary_;
  std::map<std::string, std::shared_ptr<const Source>> files_;
};

/// A sparse tensor as a dense one.
TensorData scattered(const TensorData& values, const TensorData& indices, const Ints& dims);

/// Fills in what a writer may leave out, and the codes of its strings.
void complete(Attribute& attribute, Vocabulary& vocabulary);

/// The number of elements. An error that begins with `what` where the dimensions are negative or past the limits.
int64_t checked_count(const Ints& dims, std::string_view what);

}  // namespace kiln::onnx
