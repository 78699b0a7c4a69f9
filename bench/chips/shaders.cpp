// chip_shaders ADAPTER MODEL: prints as JSON the profile, and every shader that loading and running a model compiles.
// ADAPTER is a JSON object as compile.js prints it. A workload's inputs have the sizes of the case.json beside it.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "kiln/dry_device.h"
#include "kiln/host.h"

namespace kiln {
namespace {

using nlohmann::json;

class RecordingDevice final : public host::DryDevice {
 public:
  explicit RecordingDevice(const json& adapter)
      : DryDevice({.adapter = adapter.at("adapter"),
                   .max_binding_bytes = adapter.at("max_binding_bytes"),
                   .max_buffer_bytes = adapter.at("max_buffer_bytes"),
                   .max_bindings = adapter.at("max_bindings"),
                   .max_workgroup_bytes = adapter.at("max_workgroup_bytes"),
                   .features = adapter.at("features")}) {}

  std::vector<std::string> shaders;

  host::PipelineId create_pipeline(std::string_view code, std::string_view bindings) override {
    shaders.emplace_back(code);
    return DryDevice::create_pipeline(code, bindings);
  }
};

Tensor tensor_like(const Session& session, const std::string& name, const std::vector<int64_t>& dims) {
  ValueInfo input = *std::ranges::find(session.inputs(), name, &ValueInfo::name);
  input.shape.emplace();
  for (const int64_t size : dims) input.shape->push_back({size});
  return seeded_tensor(input, 0);
}

// Twice, as bench/pages/measure.js does: the second run takes the state of the first, and a single token.
void run_case(const Session& session, const json& spec) {
  NamedTensors inputs;
  for (const json& input : spec.at("inputs"))
    inputs.emplace(input.at("name"), tensor_like(session, input.at("name"), input.at("dims")));
  const NamedTensors outputs = session.run(inputs);
  for (const auto& [output, input] : spec.at("feedback").items()) inputs.at(input) = outputs.at(output);
  if (spec.value("tokens", false)) {
    inputs.at("input_ids") = tensor_like(session, "input_ids", {1, 1});
    Tensor& mask = inputs.at("attention_mask");
    mask = tensor_like(session, "attention_mask", {1, mask.shape()[1] + 1});
  }
  session.run(inputs);
}

void print_shaders(const json& adapter, const std::filesystem::path& model) {
  const auto device = std::make_shared<RecordingDevice>(adapter);
  const Session session =
      Session::from_file(model, {.device = host::adopt(device), .device_profile = adapter.value("profile", "")});
  if (std::ifstream spec(model.parent_path() / "case.json"); spec) run_case(session, json::parse(spec));
  std::cout << json{{"profile", session.report().device_profile}, {"shaders", device->shaders}} << '\n';
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw kiln::Error("usage: chip_shaders ADAPTER MODEL");
    kiln::print_shaders(nlohmann::json::parse(argv[1]), argv[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
