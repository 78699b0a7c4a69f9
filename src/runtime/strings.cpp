#include "runtime/strings.h"

#include "base/error.h"
#include "onnx/lower/code.h"
#include "runtime/transfer.h"

namespace kiln::runtime {

StringCodes::StringCodes(const onnx::Program& program) : known_(program.code->vocabulary()) {}

void StringCodes::encode(onnx::LiveTensor& tensor) {
  if (!others_) others_ = std::make_unique<onnx::Vocabulary>();
  Bytes codes(byte_size(tensor));
  int64_t position = 0;
  for (const std::string& string : *tensor.strings) {
    const std::optional<int64_t> known = known_.find(string);
    const int64_t code = known ? *known : known_.size() + others_->add(string);
    write_element(DType::String, codes.data(), position++, {.integer = code});
  }
  tensor.host = share_bytes(std::move(codes));
  tensor.storage.reset();
}

void StringCodes::decode(onnx::LiveTensor& tensor) const {
  const auto strings = std::make_shared<std::vector<std::string>>();
  for (int64_t i = 0; i < element_count(tensor); ++i) {
    const int64_t code = read_element(DType::String, tensor.host.get(), i).integer;
    require(code < known_.size() + (others_ ? others_->size() : 0), "the model has done arithmetic on strings");
    strings->push_back(code < known_.size() ? known_[code] : (*others_)[code - known_.size()]);
  }
  tensor.strings = strings;
  tensor.storage.reset();
}

}  // namespace kiln::runtime
