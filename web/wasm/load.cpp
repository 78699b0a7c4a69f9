// The exports behind web/src/runtime/load.ts. A load is put together call by call, from newLoad to startLoad.
#include <cmath>
#include <utility>

#include "browser_device.h"
#include "exports.h"
#include "kiln/host_generate.h"

namespace kiln::web {
namespace {

struct Load {
  SessionOptions options;
  host::Operator node;
  /// Given for a decoder.
  std::optional<KvCache> kv_cache;
  /// Why the GPU cannot be used.
  std::optional<std::string> gpu_failure;
};

Load load;

void warn(const std::string& message) {
  const std::string text = "Kiln is " + message;
  js::warn(text.data(), text.size());
}

}  // namespace

/// The scratch area holds the back ends, in the order in which to try them. A negative seed asks for one from the
/// system. A load that verifies takes the trial.
KILN_EXPORT(newLoad) void kiln_new_load(std::size_t count, bool allow_host, int threads, double seed, bool verifies) {
  guarded([&] {
    const auto* backends = reinterpret_cast<const int*>(scratch_start());
    load = {};
    SessionOptions& options = load.options;
    options.backend = static_cast<Backend>(backends[0]);
    for (std::size_t i = 1; i < count; ++i) options.fallbacks.push_back(static_cast<Backend>(backends[i]));
    if (verifies) options.verify.emplace();
    options.on_warning = warn;
    options.device = gpu_device();
    options.allow_host = allow_host;
    options.threads = threads;
    if (seed >= 0) options.seed = static_cast<std::uint32_t>(seed);
    cpu_device();  // so that a session on the CPU shares the one that lasts
  });
}

KILN_EXPORT(switchTuningOff) void kiln_switch_tuning_off() { load.options.tune = false; }

KILN_EXPORT(nameDeviceProfile) void kiln_name_device_profile(std::size_t name_size) {
  guarded([&] { load.options.device_profile = scratch_text(name_size); });
}

KILN_EXPORT(namePrecision) void kiln_name_precision(std::size_t name_size) {
  guarded([&] {
    const std::string name = scratch_text(name_size);
    if (name != "model" && name != "float16")
      throw Error(R"(precision: expected "model" or "float16", got ")" + name + '"');
    load.options.precision = name == "model" ? Precision::Model : Precision::Float16;
  });
}

KILN_EXPORT(describeDecoder) void kiln_describe_decoder(KvCache kv_cache) { load.kv_cache = kv_cache; }

KILN_EXPORT(refuseGpu) void kiln_refuse_gpu(std::size_t reason_size) {
  guarded([&] { load.gpu_failure = scratch_text(reason_size); });
}

KILN_EXPORT(fixDimension) void kiln_fix_dimension(std::size_t name_size, double size) {
  guarded([&] { load.options.dimensions[scratch_text(name_size)] = static_cast<std::int64_t>(size); });
}

KILN_EXPORT(addState) void kiln_add_state(std::size_t size) {
  guarded([&] { add_scratch_pair(load.options.state, size); });
}

/// The scratch area holds the options as numbers, with NaN for one that is left out, and after them the name.
KILN_EXPORT(describeImage) void kiln_describe_image(std::size_t name_size) {
  guarded([&] {
    const double* next = scratch_start();
    const auto choice = [&] { return static_cast<std::uint8_t>(*next++); };
    const auto optional = [&]<class T>(std::optional<T>& option) {
      if (const double value = *next++; !std::isnan(value)) option = static_cast<T>(value);
    };
    ImageOptions options;
    options.order = ImageOptions::Order{choice()};
    options.layout = ImageOptions::Layout{choice()};
    options.fit = ImageOptions::Fit{choice()};
    optional(options.scale);
    options.padding = *next++;
    optional(options.width);
    optional(options.height);
    for (double& mean : options.mean) mean = *next++;
    for (double& deviation : options.deviation) deviation = *next++;
    load.options.images[{reinterpret_cast<const char*>(next), name_size}] = options;
  });
}

/// The type may follow a domain and a dot.
KILN_EXPORT(describeOperator) void kiln_describe_operator(std::size_t type_size) {
  guarded([&] {
    const std::string type = scratch_text(type_size);
    const std::size_t dot = type.find('.');
    if (dot != std::string::npos) load.node.domain = type.substr(0, dot);
    load.node.type = type.substr(dot + 1);
  });
}

KILN_EXPORT(addOperatorAttribute) void kiln_add_operator_attribute(std::size_t name_size, double value) {
  guarded([&] { load.node.attributes[scratch_text(name_size)] = static_cast<std::int64_t>(value); });
}

KILN_EXPORT(addOperatorInput) void kiln_add_operator_input(std::size_t name_size, DType dtype) {
  guarded([&] { load.node.inputs.emplace_back(scratch_text(name_size), std::optional(dtype)); });
}

KILN_EXPORT(addOperatorOutput) void kiln_add_operator_output(std::size_t name_size) {
  guarded([&] { load.node.outputs.push_back(scratch_text(name_size)); });
}

/// With the source 0, the model is the operator.
KILN_EXPORT(startLoad) Job* kiln_start_load(js::SourceId source) {
  return guarded([&] {
    const auto model = source == js::SourceId{} ? nullptr : std::make_shared<BrowserSource>(source);
    const auto taken = std::make_shared<Load>(std::exchange(load, {}));
    if (taken->options.verify) taken->options.verify = take_trial();
    taken->options.external_data = [model](const std::string& location) {
      return std::make_shared<BrowserSource>(js::open_external(model->id(), location.data(), location.size()));
    };
    return started([model, taken](Job& job) {
      const host::OpenGpu open_gpu = [taken] {
        if (taken->gpu_failure) throw Error(*taken->gpu_failure);
        return gpu_device();
      };
      job.driver = taken->kv_cache ? host::start_decoder_load(model, taken->options, *taken->kv_cache, open_gpu)
                   : model         ? host::start_load(model, taken->options, open_gpu)
                                   : host::start_load(taken->node, taken->options, open_gpu);
    });
  });
}

KILN_EXPORT(takeSession) Session* kiln_take_session(Job* job) {
  return guarded([&] { return new Session(job->take<Session>()); });
}

KILN_EXPORT(closeFiles) void kiln_close_files(const Session* session) {
  guarded([&] { host::close_files(*session); });
}

}  // namespace kiln::web
