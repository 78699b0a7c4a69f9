#include "kiln/outline.h"

#include <algorithm>
#include <array>
#include <utility>

#include "onnx/read/ort_format.h"
#include "onnx/read/tensor_reader.h"

namespace kiln::onnx {
namespace {

enum class Kind : uint8_t { Other, Model, Graph, Function, Node, Attribute, Sparse, Tensor, Entry, Data };

struct Field {
  Kind parent;
  uint8_t number;
  Kind kind;
};

/// The fields of onnx.proto that lead to tensors' data.
constexpr auto kFields = std::to_array<Field>({
    {Kind::Model, 7, Kind::Graph},
    {Kind::Model, 25, Kind::Function},
    {Kind::Graph, 1, Kind::Node},
    {Kind::Graph, 5, Kind::Tensor},
    {Kind::Graph, 15, Kind::Sparse},
    {Kind::Function, 7, Kind::Node},
    {Kind::Function, 11, Kind::Attribute},
    {Kind::Node, 5, Kind::Attribute},
    {Kind::Attribute, 5, Kind::Tensor},
    {Kind::Attribute, 6, Kind::Graph},
    {Kind::Attribute, 22, Kind::Sparse},
    {Kind::Sparse, 1, Kind::Tensor},
    {Kind::Sparse, 2, Kind::Tensor},
    {Kind::Tensor, 4, Kind::Data},
    {Kind::Tensor, 9, Kind::Data},
    {Kind::Tensor, 10, Kind::Data},
    {Kind::Tensor, 13, Kind::Entry},
});
constexpr uint64_t kDataLocation = 14;

/// A window may be filled from a field's key or from its payload.
constexpr int64_t kReadAhead = Window::kBytes + 32;
constexpr int64_t kLeastRange = 16 << 10;
/// Past what the reader accepts.
constexpr size_t kMaxDepth = 512;

Kind kind_of(Kind parent, const Message& message) {
  for (const Field& field : kFields) {
    if (field.parent == parent && field.number == message.field() && message.is_delimited()) return field.kind;
  }
  return Kind::Other;
}

class Outline {
 public:
  explicit Outline(std::shared_ptr<const Source> model) : window_(std::move(model)) {
    open_.push_back({Message(window_), Kind::Model});
  }

  host::OutlineStep step() {
    try {
      while (!open_.empty() && open_.size() <= kMaxDepth && step_.size == 0) read_field();
    } catch (const WireError&) {
      open_.clear();
    }
    return std::exchange(step_, {});
  }

 private:
  struct OpenMessage {
    Message message;
    Kind kind;
  };

  /// Leaves the cursor where it is if it must ask for bytes.
  void read_field() {
    const Kind parent = open_.back().kind;
    Message message = open_.back().message;
    const int64_t start = message.position();
    if (!has(start, start)) return;
    // A flatbuffer's tables lie all over it.
    if (start == 0 && is_ort_format(window_)) {
      step_.size = -1;
      return open_.clear();
    }
    if (!message.next()) return close_message();
    const Kind kind = kind_of(parent, message);
    if ((kind == Kind::Other || kind == Kind::Entry) && !has(start, message.position())) return;
    open_.back().message = message;
    if (kind == Kind::Data) {
      step_.weights.push_back({.offset = message.payload(), .size = message.position() - message.payload()});
    } else if (kind == Kind::Entry) {
      entries_.insert(read_entry(message.message()));
    } else if (kind != Kind::Other) {
      open_.push_back({message.message(), kind});
    } else if (parent == Kind::Tensor && message.field() == kDataLocation) {
      is_external_ = message.integer() == 1;
    }
  }

  bool has(int64_t start, int64_t end) {
    if (end + kReadAhead <= fetched_) return true;
    step_.offset = start;
    step_.size = std::max(end - start + kReadAhead, kLeastRange);
    fetched_ = start + step_.size;
    return false;
  }

  void close_message() {
    const auto location = entries_.find("location");
    if (std::exchange(is_external_, false) && location != entries_.end() && !location->second.empty()) {
      step_.weights.push_back(
          {location->second, byte_count(entries_, "offset", 0), byte_count(entries_, "length", -1)});
    }
    entries_.clear();
    open_.pop_back();
  }

  Window window_;
  std::vector<OpenMessage> open_;
  /// Where the latest range ends.
  int64_t fetched_ = 0;
  host::OutlineStep step_;
  // Of the tensor that is open.
  Entries entries_;
  bool is_external_ = false;
};

}  // namespace
}  // namespace kiln::onnx

std::function<kiln::host::OutlineStep()> kiln::host::start_outline(std::shared_ptr<const Source> model) {
  return [outline = std::make_shared<onnx::Outline>(std::move(model))] { return outline->step(); };
}
