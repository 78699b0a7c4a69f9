#pragma once

#include "onnx/read/model.h"
#include "onnx/read/wire.h"

namespace kiln::onnx {

/// What a tensor says of its external data.
using Entries = std::map<std::string, std::string>;

std::pair<std::string, std::string> read_entry(Message message);
/// The entry `key`, or `absent`. Negative where it is no number of bytes.
int64_t byte_count(const Entries& entries, const std::string& key, int64_t absent);

/// Reads tensors in all their encodings, and opens each file of external data once.
class TensorReader {
 public:
  explicit TensorReader(ExternalData external_data) : open_(std::move(external_data)) {}

  TensorData dense(Message message);
  TensorData sparse(Message message);

 private:
  Blob external(const TensorData& tensor, const Entries& entries, int64_t size);

  ExternalData open_;
  std::map<std::string, std::shared_ptr<const Source>> files_;
};

/// The number of elements. An error that begins with `what` where the dimensions are negative or past the limits.
int64_t checked_count(const Ints& dims, std::string_view what);

}  // namespace kiln::onnx
