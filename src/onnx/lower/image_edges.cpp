#include "onnx/lower/image_edges.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "onnx/ops/registry.h"

namespace kiln::onnx {
namespace {

using Layout = ImageOptions::Layout;

constexpr int64_t kMaxSide = 1 << 15;

ValueInfo* find(std::vector<ValueInfo>& values, const std::string& name) {
  const auto found = std::find_if(values.begin(), values.end(), [&](const auto& value) { return value.name == name; });
  return found == values.end() ? nullptr : &*found;
}

void add_int(NodeProto& node, const char* name, int64_t value) {
  node.attributes.push_back({.name = name, .type = Attribute::Type::Int, .ints = {value}});
}

void add_float(NodeProto& node, const char* name, double value) {
  require(std::isfinite(value), "image \"", node.name, "\": expected a finite ", name, ", got ", value);
  node.attributes.push_back({.name = name, .type = Attribute::Type::Float, .floats = {value}});
}

void add_floats(NodeProto& node, const char* name, const std::array<double, 3>& values) {
  const std::vector<double> list(values.begin(), values.end());
  require(std::isfinite(list[0] + list[1] + list[2]), "image \"", node.name, "\": expected a finite ", name, ", got ",
          list);
  node.attributes.push_back({.name = name, .type = Attribute::Type::Floats, .floats = list});
}

NodeProto conversion(const char* op_type, const std::string& name, const ImageOptions& options) {
  NodeProto node{.name = name, .domain = std::string(kOwnDomain), .op_type = op_type};
  require(options.scale != 0 && std::count(options.deviation.begin(), options.deviation.end(), 0) == 0, "image \"",
          name, "\": expected a scale and deviations other than 0");
  add_int(node, "bgr", options.order == ImageOptions::Order::Bgr);
  if (options.scale) add_float(node, "scale", *options.scale);
  add_floats(node, "mean", options.mean);
  add_floats(node, "deviation", options.deviation);
  return node;
}

ValueInfo pixels(const std::string& name, Dimension batch) {
  return {.name = name,
          .kind = ValueKind::Tensor,
          .dtype = DType::Uint8,
          .shape = {{std::move(batch), {.name = "height"}, {.name = "width"}, {.size = 4}}}};
}

void add_side(NodeProto& node, const char* name, int64_t declared, std::optional<int64_t> asked) {
  if (declared < 0 && !asked) return;
  const int64_t size = asked.value_or(declared);
  require(declared < 0 || size == declared, "image \"", node.name, "\": the model's ", name, " is ", declared, ", not ",
          size);
  require(size >= 1 && size <= kMaxSide, "image \"", node.name, "\": expected a ", name, " from 1 to ", kMaxSide,
          ", got ", size);
  add_int(node, name, size);
}

NodeProto from_pixels(ValueInfo& input, const ImageOptions& options) {
  NodeProto node = conversion("FromPixels", input.name, options);
  std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>(4));
  const size_t rank = shape.size();
  require(input.dtype && input.kind == ValueKind::Tensor && rank >= 2 && rank <= 4, "image \"", input.name,
          "\": expected an input that is a tensor of 2 to 4 axes, got ", rank);
  shape.insert(shape.begin(), 4 - rank, {.size = 1});
  const auto is_channels = [&](int axis) {
    return shape[axis].size == 1 || shape[axis].size == 3 || shape[axis].size == 4;
  };
  const bool looks_last = is_channels(3) && !is_channels(1);
  const bool last = rank > 2 && (options.layout == Layout::Auto ? looks_last : options.layout == Layout::ChannelsLast);
  const int axis = last ? 3 : 1;
  require(is_channels(axis) || shape[axis].size < 0, "image \"", input.name,
          "\": expected an input with 1, 3 or 4 channels, got ", shape[axis].size);
  add_int(node, "channels", is_channels(axis) ? shape[axis].size : 3);
  add_int(node, "channels_last", last);
  add_side(node, "height", shape[last ? 1 : 2].size, options.height);
  add_side(node, "width", shape[last ? 2 : 3].size, options.width);
  add_int(node, "rank", static_cast<int64_t>(rank));
  add_int(node, "to", static_cast<int64_t>(*input.dtype));
  add_int(node, "fit", static_cast<int64_t>(options.fit));
  add_float(node, "padding", options.padding);
  input = pixels(input.name, shape[0]);
  if (options.sixteen_bits) input.dtype = DType::Uint16;
  return node;
}

NodeProto to_pixels(ValueInfo& output, const ImageOptions& options) {
  NodeProto node = conversion("ToPixels", output.name, options);
  require(!options.width && !options.height && options.fit == ImageOptions::Fit::Stretch, "image \"", output.name,
          "\": an output is not resized, so it takes no width, height or fit");
  if (options.layout != Layout::Auto) add_int(node, "channels_last", options.layout == Layout::ChannelsLast);
  output = pixels(output.name, {.name = "batch"});
  return node;
}

}  // namespace

void add_image_edges(GraphProto& graph, Program& program, const std::map<std::string, ImageOptions>& images) {
  for (const auto& [key, options] : images) {
    const std::string name = key.empty() && program.inputs.size() == 1 ? program.inputs[0].name : key;
    const std::string outer = cat(name, " as pixels");
    if (ValueInfo* input = find(program.inputs, name)) {
      NodeProto& node = graph.nodes.emplace_back(from_pixels(*input, options));
      node.inputs = {outer};
      node.outputs = {name};
      *find(graph.inputs, name) = pixels(outer, {});
    } else if (ValueInfo* output = find(program.outputs, name)) {
      NodeProto& node = graph.nodes.emplace_back(to_pixels(*output, options));
      node.inputs = {name};
      node.outputs = {outer};
      *find(graph.outputs, name) = pixels(outer, {});
    } else {
      fail("image \"", name, "\": the model has no input or output of that name");
    }
  }
}

}  // namespace kiln::onnx
