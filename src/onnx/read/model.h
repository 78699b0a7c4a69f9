#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/blob.h"
#include "base/dtype.h"
#include "onnx/read/vocabulary.h"

// An ONNX or .ort file as plain data, and its readers.
namespace kiln::onnx {

using Ints = std::vector<int64_t>;

// Limits, far above real models.
constexpr int kMaxRank = 32;
constexpr int kMaxNesting = 64;  // of subgraphs and function calls
constexpr int kMaxNodes = 2'000'000;
constexpr int64_t kMaxElements = int64_t{1} << 40;

struct TensorData {
  std::string name;
  DType dtype = DType::Float32;
  Ints dims;
  /// Dense and row-major. Large data is a handle into its source. Strings are their codes in the model's vocabulary.
  Blob data;
};

enum class ValueKind : uint8_t { Nothing, Tensor, Sequence };

struct Dimension {
  /// Negative where the dimension is dynamic.
  int64_t size = -1;
  std::string name;
};

/// What a graph declares of an input or an output. For a sequence, `dtype` and `shape` are those of its elements.
struct ValueInfo {
  std::string name;
  /// Nothing where no type is declared.
  ValueKind kind = ValueKind::Nothing;
  bool optional = false;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
  /// As in kiln::ValueInfo.
  std::vector<std::string> keys;
};

struct GraphProto;

struct Attribute {
  /// Numbered as in ONNX. A sparse tensor is read as a dense one.
  enum class Type : uint8_t { Other = 0, Float, Int, String, Tensor, Graph, Floats, Ints, Strings };

  std::string name;
  Type type = Type::Other;
  /// In a function, the attribute of the caller that this one stands for.
  std::string reference;
  // A single value is a list of one. Strings have their codes in `ints`.
  std::vector<double> floats;
  Ints ints;
  std::vector<std::string> strings;
  std::shared_ptr<const TensorData> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string name;
  /// Empty for the default domain.
  std::string domain;
  std::string op_type;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorData> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

/// The version of each imported domain.
using Opsets = std::map<std::string, int, std::less<>>;

struct FunctionProto {
  std::string name;
  std::string domain;
  std::string overload;
  GraphProto body;
  std::vector<Attribute> defaults;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  std::vector<FunctionProto> functions;
  Opsets opsets;
  Vocabulary vocabulary;
};

/// Opens a file of external data by its location in the model. It is called once for each location, and only for
/// relative ones that do not climb out of the model's folder. It gives null, or throws, where there is no such file.
using ExternalData = std::function<std::shared_ptr<const Source>(const std::string& location)>;

ModelProto read_model(const std::shared_ptr<const Source>& source, const ExternalData& external_data = {});

/// Reads a serialised TensorProto, as in the .pb files of ONNX's tests.
TensorData read_tensor(const std::shared_ptr<const Source>& source, Vocabulary& vocabulary);

}  // namespace kiln::onnx
