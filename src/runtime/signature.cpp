#include "runtime/signature.h"

#include <algorithm>

#include "base/error.h"
#include "kiln/host.h"

namespace kiln {
namespace {

bool fits(const std::vector<Dimension>& expected, const std::vector<int64_t>& given) {
  return std::equal(expected.begin(), expected.end(), given.begin(), given.end(),
                    [](const Dimension& dimension, int64_t size) { return dimension.size.value_or(size) == size; });
}

/// Names the usual mistake that would explain a shape, if one does.
std::string_view likely_mistake(const std::vector<Dimension>& expected, std::vector<int64_t> given) {
  const auto is_channel_count = [](int64_t size) { return size <= 4; };
  if (given.size() == 4) {
    if (is_channel_count(given[3]) && fits(expected, {given[0], given[3], given[1], given[2]})) {
      return "; the image looks channels-last";
    }
    if (is_channel_count(given[1]) && fits(expected, {given[0], given[2], given[3], given[1]})) {
      return "; the image looks channels-first";
    }
  }
  given.insert(given.begin(), 1);
  return fits(expected, given) ? "; the batch axis seems to be missing" : "";
}

}  // namespace

std::string to_string(const ValueInfo& value) {
  const std::string_view type = value.dtype ? name_of(*value.dtype) : "tensor";
  if (!value.shape) return cat(type, "[...]");
  std::vector<std::string> sizes;
  for (const auto& [size, name] : *value.shape) sizes.push_back(size ? cat(*size) : name.empty() ? "?" : name);
  return cat(type, sizes);
}

std::string runtime::quoted_names(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueInfo& value : values) names.push_back(cat('"', value.name, '"'));
  return names.empty() ? "none" : join(names, ", ");
}

ValueInfo runtime::declared(const onnx::ValueInfo& value) {
  if (value.optional || value.kind == onnx::ValueKind::Sequence) return {.name = value.name};
  ValueInfo info{.name = value.name, .dtype = value.dtype, .keys = value.keys};
  if (!value.shape) return info;
  info.shape.emplace();
  for (const auto& [size, name] : *value.shape)
    info.shape->push_back({size < 0 ? std::nullopt : std::optional(size), name});
  return info;
}

std::vector<ValueInfo> runtime::declared(const std::vector<onnx::ValueInfo>& values) {
  std::vector<ValueInfo> result;
  result.reserve(values.size());
  for (const onnx::ValueInfo& value : values) result.push_back(declared(value));
  return result;
}

std::optional<std::vector<int64_t>> runtime::static_shape(const ValueInfo& value) {
  if (!value.shape) return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Dimension& dimension : *value.shape) {
    if (!dimension.size) return std::nullopt;
    sizes.push_back(*dimension.size);
  }
  return sizes;
}

void runtime::check_input(const ValueInfo& expected, const Tensor& given) {
  const bool shape_fits = !expected.shape || expected.shape->empty() || fits(*expected.shape, given.shape());
  if (shape_fits && expected.dtype == given.dtype()) return;
  fail("input \"", expected.name, "\": expected ", to_string(expected), ", got ", given.dtype(), given.shape(),
       shape_fits ? "" : likely_mistake(*expected.shape, given.shape()));
}

std::vector<int> runtime::positions_of(const std::vector<ValueInfo>& outputs, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    require(std::ranges::count(outputs, name, &ValueInfo::name) > 0, "output \"", name,
            "\": the model has no such output; it gives ", quoted_names(outputs));
  }
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (std::ranges::count(names, outputs[i].name) > 0) positions.push_back(i);
  }
  if (positions.size() == outputs.size()) positions.clear();
  return positions;
}

host::Inputs host::order_inputs(const Session& session, const NamedTensors& inputs) {
  const std::vector<ValueInfo>& expected = session.inputs();
  Inputs ordered(expected.size());
  size_t found = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto given = inputs.find(expected[i].name);
    if (given == inputs.end()) continue;
    ordered[i] = given->second;
    ++found;
  }
  if (found == inputs.size()) return ordered;
  const std::vector<ValueInfo>& overridable = session.overridable();
  ordered.resize(expected.size() + overridable.size());
  for (const auto& [name, tensor] : inputs) {
    const auto weight = std::ranges::find(overridable, name, &ValueInfo::name);
    if (weight != overridable.end()) ordered[expected.size() + (weight - overridable.begin())] = tensor;
    require(weight != overridable.end() || std::ranges::count(expected, name, &ValueInfo::name) > 0, "input \"", name,
            "\": the model has no such input; it takes ", runtime::quoted_names(expected));
  }
  return ordered;
}

}  // namespace kiln
