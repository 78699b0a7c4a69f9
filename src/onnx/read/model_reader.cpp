#include <algorithm>

#include "onnx/read/file_kind.h"
#include "onnx/read/ort_format.h"
#include "onnx/read/tensor_reader.h"

// The field numbers are those of onnx.proto.
namespace kiln::onnx {
namespace {

std::string read_domain(const Message& message) {
  std::string domain = message.text();
  return domain == "ai.onnx" ? "" : domain;
}

void read_opset(Message message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    if (message.field() == 1) domain = read_domain(message);
    if (message.field() == 2) version = message.integer();
  }
  opsets[domain] = static_cast<int>(std::clamp<int64_t>(version, 0, INT32_MAX));
}

std::vector<Dimension> read_shape(Message message) {
  std::vector<Dimension> shape;
  while (message.next()) {
    if (message.field() != 1) continue;
    Dimension& dimension = shape.emplace_back();
    for (Message dim = message.message(); dim.next();) {
      if (dim.field() == 1) dimension.size = std::max<int64_t>(dim.integer(), -1);
      if (dim.field() == 2) dimension.name = dim.text();
    }
  }
  return shape;
}

void read_tensor_type(Message message, ValueInfo& info) {
  if (info.kind == ValueKind::Nothing) info.kind = ValueKind::Tensor;
  while (message.next()) {
    if (message.field() == 1) info.dtype = dtype_from_onnx(message.integer());
    if (message.field() == 2) info.shape = read_shape(message.message());
  }
}

/// A type that is not supported, such as a map or a sequence of sequences, leaves the dtype unset.
void read_type(Message message, ValueInfo& info) {
  while (message.next()) {
    if (message.field() == 1) read_tensor_type(message.message(), info);
    const bool sequence = message.field() == 4 && info.kind == ValueKind::Nothing;
    const bool optional = message.field() == 9 && info.kind == ValueKind::Nothing && !info.optional;
    if (!sequence && !optional) continue;
    if (sequence) info.kind = ValueKind::Sequence;
    if (optional) info.optional = true;
    for (Message wrapper = message.message(); wrapper.next();) {
      if (wrapper.field() == 1) read_type(wrapper.message(), info);
    }
  }
}

ValueInfo read_value_info(Message message) {
  ValueInfo info;
  while (message.next()) {
    if (message.field() == 1) info.name = message.text();
    if (message.field() == 2) read_type(message.message(), info);
  }
  return info;
}

void append_floats(const Message& message, std::vector<double>& list) {
  if (!message.is_delimited()) return list.push_back(message.real());
  const auto bytes = message.fixed_values(4).read();
  for (int64_t i = 0; i < std::ssize(*bytes) / 4; ++i)
    list.push_back(read_element(DType::Float32, bytes->data(), i).real);
}

class ModelReader {
 public:
  explicit ModelReader(const ExternalData& external_data) : tensors_(external_data, vocabulary_) {}

  ModelProto read(Message message) {
    ModelProto model;
    bool has_graph = false;
    while (message.next()) {
      if (message.field() == 7) model.graph = read_graph(message.message());
      if (message.field() == 8) read_opset(message.message(), model.opsets);
      if (message.field() == 25) model.functions.push_back(read_function(message.message()));
      has_graph = has_graph || message.field() == 7;
    }
    if (!has_graph) throw WireError("it holds no graph; it may be truncated");
    if (model.opsets.empty()) throw WireError("it imports no operator set; it may be truncated");
    model.vocabulary = std::move(vocabulary_);
    return model;
  }

 private:
  GraphProto read_graph(Message message) {
    require(++depth_ <= kMaxNesting, "subgraphs are nested more than ", kMaxNesting, " deep");
    GraphProto graph;
    while (message.next()) {
      switch (message.field()) {
        case 1: graph.nodes.push_back(read_node(message)); break;
        case 5: graph.initializers.push_back(tensors_.dense(message.message())); break;
        case 11: graph.inputs.push_back(read_value_info(message.message())); break;
        case 12: graph.outputs.push_back(read_value_info(message.message())); break;
        case 15: graph.initializers.push_back(tensors_.sparse(message.message())); break;
        default: break;
      }
    }
    --depth_;
    return graph;
  }

  FunctionProto read_function(Message message) {
    FunctionProto function;
    while (message.next()) {
      switch (message.field()) {
        case 1: function.name = message.text(); break;
        case 4: function.body.inputs.push_back({.name = message.text()}); break;
        case 5: function.body.outputs.push_back({.name = message.text()}); break;
        case 7: function.body.nodes.push_back(read_node(message)); break;
        case 9: read_opset(message.message(), function.opsets); break;
        case 10: function.domain = read_domain(message); break;
        case 11: function.defaults.push_back(read_attribute(message.message())); break;
        case 13: function.overload = message.text(); break;
        default: break;
      }
    }
    return function;
  }

  /// Once a model is unusually large, the rest of the list is counted first, so that a refusal costs little memory.
  void count_node(const Message& list) {
    constexpr int kManyNodes = 100'000;
    int64_t count = ++node_count_;
    if (count == kManyNodes) {
      for (Message rest = list; rest.next();) count += rest.field() == list.field() ? 1 : 0;
    }
    require(count <= kMaxNodes, "the model has more than ", kMaxNodes, " nodes");
  }

  NodeProto read_node(const Message& list) {
    count_node(list);
    Message message = list.message();
    NodeProto node;
    while (message.next()) {
      switch (message.field()) {
        case 1: node.inputs.push_back(message.text()); break;
        case 2: node.outputs.push_back(message.text()); break;
        case 3: node.name = message.text(); break;
        case 4: node.op_type = message.text(); break;
        case 5: node.attributes.push_back(read_attribute(message.message())); break;
        case 7: node.domain = read_domain(message); break;
        case 8: node.overload = message.text(); break;
        default: break;
      }
    }
    return node;
  }

  Attribute read_attribute(Message message) {
    Attribute attribute;
    int64_t declared = 0;
    while (message.next()) {
      if (message.field() == 1) attribute.name = message.text();
      if (message.field() == 20) declared = message.integer();
      if (message.field() == 21) attribute.reference = message.text();
      if (const auto type = read_attribute_value(message, attribute); type != Attribute::Type::Other) {
        attribute.type = type;
      }
    }
    // The oldest files declare no type.
    if (declared > 0 && declared <= static_cast<int64_t>(Attribute::Type::Strings)) {
      attribute.type = static_cast<Attribute::Type>(declared);
    }
    complete(attribute, vocabulary_);
    return attribute;
  }

  Attribute::Type read_attribute_value(const Message& message, Attribute& attribute) {
    using enum Attribute::Type;
    switch (message.field()) {
      case 2: attribute.floats = {message.real()}; return Float;
      case 3: attribute.ints = {message.integer()}; return Int;
      case 4: attribute.strings = {message.text()}; return String;
      case 5: attribute.tensor = std::make_shared<TensorData>(tensors_.dense(message.message())); return Tensor;
      case 6: attribute.graph = std::make_shared<GraphProto>(read_graph(message.message())); return Graph;
      case 7: append_floats(message, attribute.floats); return Floats;
      case 8: message.append_integers(attribute.ints); return Ints;
      case 9: attribute.strings.push_back(message.text()); return Strings;
      case 22: attribute.tensor = std::make_shared<TensorData>(tensors_.sparse(message.message())); return Tensor;
      default: return Other;
    }
  }

  Vocabulary vocabulary_;
  TensorReader tensors_;
  int depth_ = 0;
  int node_count_ = 0;
};

}  // namespace

ModelProto read_model(const std::shared_ptr<const Source>& source, const ExternalData& external_data) {
  constexpr std::string_view kNoModel = "the file is no ONNX model: ";
  require(source->size() > 0, kNoModel, "it is empty");
  Window window(source);
  if (is_ort_format(window)) return read_ort_model(window);
  try {
    return ModelReader(external_data).read(Message(window));
  } catch (const WireError& error) {
    const auto length = static_cast<size_t>(std::min<int64_t>(window.size(), 64));
    const std::string_view kind = recognise_other_file({window.view(0, static_cast<int64_t>(length)), length});
    require(kind.empty(), kNoModel, "it is ", kind);
    fail(kNoModel, error.what());
  }
}

}  // namespace kiln::onnx
