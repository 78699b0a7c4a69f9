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

#include "kiln/dtype.h"
#include "kiln/error.h"
#include "kiln/report.h"
#include "kiln/source.h"

// Device, Tensor and Session are handles: a copy is cheap and names the same thing. Any thread may use them.
// Every failure is a kiln::Error.
namespace kiln {

namespace runtime {
struct Access;
}

struct DeviceOptions {
  /// Work within WebGPU's default limits, as the weakest device would, whatever the adapter offers.
  bool default_limits = false;
  /// For tests: fill buffers with NaN before each use, so that a read of something never written shows.
  bool poison_buffers = false;
};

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
  /// Parses a serialised TensorProto, the contents of a .pb file in ONNX's tests.
  static Tensor from_proto(std::span<const std::byte> proto);

  DType dtype() const;
  const std::vector<std::int64_t>& shape() const;
  std::int64_t byte_size() const;
  bool on_gpu() const;
  /// Valid while the tensor lives. The first call on a GPU tensor waits for it and reads it back.
  std::span<const std::byte> data() const;
  /// The elements converted to double; for float8 and float4, their bits.
  std::vector<double> to_doubles() const;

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
};

struct SessionOptions {
  Backend backend = Backend::Gpu;
  /// Sessions that are given none share a default one.
  std::optional<Device> device;
  /// Sizes for named dynamic dimensions. A model whose input shapes are all known compiles at load.
  std::map<std::string, std::int64_t> dimensions;
  /// With false, a node that the GPU back end would have to compute on the host is an error.
  bool allow_host = true;
  /// Opens an external data file by the location that the model gives. from_file looks beside the model by default.
  std::function<std::shared_ptr<const Source>(const std::string& location)> external_data;
};

/// A loaded model.
class Session {
 public:
  /// The session keeps `model`, and reads it again when new input shapes need another plan.
  explicit Session(std::shared_ptr<const Source> model, const SessionOptions& options = {});
  static Session from_file(const std::string& path, const SessionOptions& options = {});
  static Session from_bytes(std::vector<std::byte> model, const SessionOptions& options = {});

  /// Weights that an older export lists among its inputs are left out.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;

  /// Gives every output. On the GPU it returns once the work is submitted, and the outputs stay there until read.
  NamedTensors run(const NamedTensors& inputs) const;
  /// Runs the model, and gives the GPU time in nanoseconds of each of report().kernels. It is an error where the device
  /// has no timestamps.
  std::vector<double> profile(const NamedTensors& inputs) const;
  /// What ran the latest run, or what was compiled at load.
  Report report(const ReportOptions& options = {}) const;

  struct State;

 private:
  friend runtime::Access;
  explicit Session(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

}  // namespace kiln
