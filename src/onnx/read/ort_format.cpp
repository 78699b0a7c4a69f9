#include "onnx/read/ort_format.h"

#include <algorithm>

#include "onnx/read/flat_buffer.h"
#include "onnx/read/tensor_reader.h"

// The field numbers are those of ONNX Runtime's ort.fbs. What a file has for choosing kernels is passed over, and so
// are the optimisations that it saves for later, without which its graph is whole.
namespace kiln::onnx {
namespace {

constexpr uint8_t kTensorType = 1;
constexpr uint8_t kSequenceType = 2;
constexpr uint8_t kFixedSize = 1;

std::string domain_in(const Table& table, int field) {
  std::string domain = table.text(field);
  return domain == "ai.onnx" ? "" : domain;
}

ValueInfo read_value_info(const std::string& name, Table type) {
  ValueInfo info{.name = name};
  if (type.number<uint8_t>(1) == kSequenceType) {
    info.kind = ValueKind::Sequence;
    type = type.table(2).table(0);
  }
  if (type.number<uint8_t>(1) != kTensorType) return info;
  if (info.kind == ValueKind::Nothing) info.kind = ValueKind::Tensor;
  const Table tensor = type.table(2);
  info.dtype = dtype_from_onnx(tensor.number<int32_t>(0));
  if (!tensor.has(1)) return info;
  info.shape.emplace();
  for (const Table& dimension : tensor.table(1).tables(0)) {
    const Table value = dimension.table(0);
    const int64_t size = value.number<uint8_t>(0) == kFixedSize ? value.number<int64_t>(1) : -1;
    info.shape->push_back({std::max<int64_t>(size, -1), value.text(2)});
  }
  return info;
}

class OrtReader {
 public:
  ModelProto read(const Table& model) {
    if (!model.has(7)) throw WireError("it holds no graph");
    for (const Table& opset : model.tables(1))
      model_.opsets[domain_in(opset, 0)] =
          static_cast<int>(std::clamp<int64_t>(opset.number<int64_t>(1), 0, INT32_MAX));
    model_.graph = read_graph(model.table(7), 1);
    return std::move(model_);
  }

 private:
  GraphProto read_graph(const Table& table, int depth) {
    require(depth <= kMaxNesting, "subgraphs are nested more than ", kMaxNesting, " deep");
    GraphProto graph;
    for (const Table& tensor : table.tables(0)) graph.initializers.push_back(read_tensor(tensor));
    for (const Table& sparse : table.tables(7)) {
      graph.initializers.push_back(
          scattered(read_tensor(sparse.table(0)), read_tensor(sparse.table(1)), sparse.numbers<int64_t>(2)));
    }
    for (const Table& node : table.tables(2)) graph.nodes.push_back(read_node(node, depth));

    std::map<std::string, Table> types;
    for (const Table& value : table.tables(1)) types.emplace(value.text(0), value.table(2));
    const auto declare = [&](int field, std::vector<ValueInfo>& values) {
      for (const std::string& name : table.texts(field)) {
        const auto type = types.find(name);
        values.push_back(type == types.end() ? ValueInfo{.name = name} : read_value_info(name, type->second));
      }
    };
    declare(5, graph.inputs);
    declare(6, graph.outputs);
    return graph;
  }

  NodeProto read_node(const Table& table, int depth) {
    require(++node_count_ <= kMaxNodes, "the model has more than ", kMaxNodes, " nodes");
    NodeProto node{.name = table.text(0),
                   .domain = domain_in(table, 2),
                   .op_type = table.text(5),
                   .inputs = table.texts(8),
                   .outputs = table.texts(9)};
    for (const Table& attribute : table.tables(10)) node.attributes.push_back(read_attribute(attribute, depth));
    return node;
  }

  Attribute read_attribute(const Table& table, int depth) {
    using enum Attribute::Type;
    const uint32_t type = table.number<uint32_t>(2);
    Attribute attribute{.name = table.text(0),
                        .type = type <= static_cast<uint32_t>(Strings) ? static_cast<Attribute::Type>(type) : Other};
    switch (attribute.type) {
      case Float: attribute.floats.push_back(table.number<float>(3)); break;
      case Int: attribute.ints.push_back(table.number<int64_t>(4)); break;
      case String: attribute.strings.push_back(table.text(5)); break;
      case Tensor: attribute.tensor = std::make_shared<TensorData>(read_tensor(table.table(6))); break;
      case Graph: attribute.graph = std::make_shared<GraphProto>(read_graph(table.table(7), depth + 1)); break;
      case Floats:
        for (const float value : table.numbers<float>(8)) attribute.floats.push_back(value);
        break;
      case Ints: attribute.ints = table.numbers<int64_t>(9); break;
      case Strings: attribute.strings = table.texts(10); break;
      case Other: break;
    }
    complete(attribute, model_.vocabulary);
    return attribute;
  }

  TensorData read_tensor(const Table& table) {
    return tensors_.dense(StoredTensor{.name = table.text(0),
                                       .type_code = table.number<int32_t>(3),
                                       .dims = table.numbers<int64_t>(2),
                                       .raw = table.blob(4),
                                       .strings = table.texts(5)});
  }

  ModelProto model_;
  TensorReader tensors_{{}, model_.vocabulary};
  int node_count_ = 0;
};

}  // namespace

bool is_ort_format(Window& window) { return window.size() >= 8 && std::string_view(window.view(4, 4), 4) == "ORTM"; }

ModelProto read_ort_model(Window& window) {
  try {
    FlatBuffer buffer(window);
    return OrtReader().read(Table(buffer).table(1));
  } catch (const WireError& error) {
    fail("the file is no sound .ort model: ", error.what());
  }
}

}  // namespace kiln::onnx
