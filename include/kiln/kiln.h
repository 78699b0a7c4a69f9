#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/checks.h"
#include "kiln/device_options.h"
#include "kiln/dtype.h"
#include "kiln/error.h"
#include "kiln/image.h"
#include "kiln/report.h"
#include "kiln/source.h"
#include "kiln/tuning.h"

// Device, Tensor and Session are handles: a copy is cheap and names the same thing. Any thread may use them.
// Every failure is a kiln::Error.
namespace kiln {

namespace runtime {
struct Access;
}

/// "kiln" in $XDG_CACHE_HOME, or else in ~/.cache. Empty if there is no home.
std::string cache_folder();

/// A GPU, with the buffers and pipelines that its sessions share.
class Device {
 public:
  /// Opens the fastest GPU, or else a software adapter.
  static Device open(const DeviceOptions& options = {});
  const AdapterInfo& adapter() const;

  struct State;

 private:
  friend runtime::Access;
  explicit Device(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

/// An immutable, dense, row-major array on the host or on a GPU. It outlives the session that made it.
class Tensor {
 public:
  /// `data` has exactly the size that the type and shape call for.
  Tensor(DType dtype, std::vector<std::int64_t> shape, std::vector<std::byte> data);
  /// Copies `data`.
  Tensor(DType dtype, std::vector<std::int64_t> shape, std::span<const std::byte> data);
  /// A tensor of DType::String, which is always on the host.
  static Tensor from_strings(std::vector<std::int64_t> shape, std::vector<std::string> strings);
  /// Parses a serialised TensorProto, the contents of a .pb file in ONNX's tests.
  static Tensor from_proto(std::span<const std::byte> proto);

  DType dtype() const;
  const std::vector<std::int64_t>& shape() const;
  std::int64_t byte_size() const;
  bool on_gpu() const;
  /// Valid while the tensor lives. The first call on a GPU tensor waits for it and reads it back. Throws if a run
  /// that it comes from has failed on the GPU, as for an index out of range.
  std::span<const std::byte> data() const;
  /// The elements converted to double; for float8 and float4, their bits.
  std::vector<double> to_doubles() const;
  /// The elements of a tensor of DType::String, whose data() means nothing. Valid while the tensor lives.
  const std::vector<std::string>& strings() const;

  struct State;

 private:
  friend runtime::Access;
  explicit Tensor(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

using NamedTensors = std::map<std::string, Tensor>;

enum class Backend : std::uint8_t {
  Gpu,
  Reference,  // plain loops over the unfused graph: slow, and a second opinion
  Cpu,        // the fused kernels, with SIMD and threads
};

/// What a model is verified, profiled or benchmarked on.
struct Trial {
  /// The inputs of successive runs, over and over. Those left out are seeded, and change from run to run.
  std::vector<NamedTensors> frames;
  /// For each output that is fed back, the input that it becomes.
  std::map<std::string, std::string> state;
  std::uint32_t seed = 0;
  /// By default 3 to verify, or one for each frame if that is more; and 20 to time.
  std::optional<int> runs;
  /// The largest error that passes. By default 0.003, or 0.02 where the GPU holds results in 16 bits or fewer.
  std::optional<double> tolerance;
  /// As in RunOptions.
  std::function<bool()> is_aborted;
};

/// A tensor for an input, with 1 for each dynamic size. Floats lie above 0 and up to 1, bytes take any value, and wider
/// integers and bools are 0 or 1. Strings are empty.
Tensor seeded_tensor(const ValueInfo& input, std::uint32_t seed);

enum class Precision : std::uint8_t {
  Model,    ///< Each product is as precise as the model's types say.
  Float16,  ///< Products, convolutions and attention may round float32 factors to float16, where that is faster.
};

struct SessionOptions {
  Backend backend = Backend::Gpu;
  /// Tried in turn where `backend` cannot be opened, cannot compile the model or fails `verify`: at load, or in the
  /// run that first needs the plan.
  std::vector<Backend> fallbacks;
  /// Has each plan compared with the CPU before any result of it is given: at load on this trial, where that fixes all
  /// sizes, and otherwise on the inputs of the run that compiles it. Not for the reference back end.
  std::optional<Trial> verify;
  /// Told once that the session has fallen back. By default that goes to standard error.
  std::function<void(const std::string& message)> on_warning;
  /// For the GPU back end. Sessions that are given none share a default one.
  std::optional<Device> device;
  /// Sizes for named dynamic dimensions. A model whose input shapes are all known compiles at load.
  std::map<std::string, std::int64_t> dimensions;
  /// With false, a node that the GPU back end would have to compute on the host is an error.
  bool allow_host = true;
  /// Opens an external data file by the location that the model gives. from_file looks beside the model by default.
  std::function<std::shared_ptr<const Source>(const std::string& location)> external_data;
  /// Inputs that are to take pixels of any size, and outputs that are to give pixels, by name. The conversions are
  /// compiled with the model. An empty name stands for its only input.
  std::map<std::string, ImageOptions> images;
  /// The most threads that a run on the CPU back end takes. With 0, one for each core.
  int threads = 0;
  /// Sessions with the same seed draw the same random numbers, run for run. By default it comes from the system.
  std::optional<std::uint32_t> seed;
  /// For each output that is state, the input that it becomes in the next run. Runs do not give it, and need not take
  /// it: it starts as zeros, with 1 for each dynamic size. A run that fails leaves it as it was.
  std::map<std::string, std::string> state;
  /// The family of GPUs to compile for, such as "adreno". Any of them runs on any GPU. By default, the adapter's own.
  std::string device_profile;
  /// Whether it starts with the schedules that tuning has found on the device, and tunes in idle time once it has
  /// run for some seconds. With false, what Session::tune finds is this session's alone.
  bool tune = true;
  /// For the GPU back end. Session::verify tells what a lower one costs.
  Precision precision = Precision::Model;
  /// Asked between the steps of loading, as in RunOptions.
  std::function<bool()> is_aborted;
};

struct RunOptions {
  /// Asked between the steps of a run, such as its submits. With true, the run ends in an error.
  std::function<bool()> is_aborted;
  /// The outputs to give. What only the others need is not computed. With none, all.
  std::vector<std::string> outputs;
};

/// A loaded model.
class Session {
 public:
  /// The session takes the weights, and neither reads nor keeps `model` or its external data afterwards.
  explicit Session(std::shared_ptr<const Source> model, const SessionOptions& options = {});
  static Session from_file(const std::string& path, const SessionOptions& options = {});
  static Session from_bytes(std::vector<std::byte> model, const SessionOptions& options = {});

  /// Those that each run needs.
  const std::vector<ValueInfo>& inputs() const;
  /// Weights that the model lists among its inputs. A run may give others in their place, with a plan for that choice.
  const std::vector<ValueInfo>& overridable() const;
  const std::vector<ValueInfo>& outputs() const;

  /// On the GPU it returns once the work is submitted, and the outputs stay there until read. It waits where several
  /// earlier runs are still unfinished. The runs of a session with state take turns.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {}) const;
  /// Makes the state start from zeros again, after any run that is under way.
  void reset() const;
  /// Returns once the work that runs have left for idle time is done, such as compiling a plan for a new size class.
  void wait_until_idle() const;
  /// Compares runs with the CPU, and looks for the cause where they differ.
  Verification verify(const Trial& trial = {}) const;
  /// Not for the reference back end.
  Profile profile(const Trial& trial = {}) const;
  /// Times other schedules for the heaviest kernels of its plans, and keeps those that are clearly faster and give the
  /// same results. Does nothing but on the GPU back end.
  Tuning tune(const TuneOptions& options = {}) const;
  /// What ran the latest run, or what was compiled at load.
  Report report(const ReportOptions& options = {}) const;

  struct State;

 private:
  friend runtime::Access;
  explicit Session(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

struct BenchmarkOptions {
  SessionOptions session;
  /// For the device that is opened where `session` has none.
  DeviceOptions device;
  Trial trial;
  /// With false, outputs are not compared with the CPU.
  bool check = true;
  /// With true, the session starts with what tuning has found. It never tunes while it is timed.
  bool tuned = false;
  /// The caller's own steps, which are timed apart. What `preprocess` gives takes the place of the trial's frames.
  std::function<NamedTensors(const Session& session)> preprocess;
  std::function<void(const NamedTensors& outputs)> postprocess;
  /// A folder in which to record fingerprints, for Benchmark::first_ever.
  std::string history;
};

/// Loads the model at `path`, and times that and its runs.
Benchmark benchmark(const std::string& path, const BenchmarkOptions& options = {});

}  // namespace kiln
