#pragma once

#include "kiln/device.h"
#include "kiln/kiln.h"

// What a host that cannot block needs in place of Device::open, Session's constructor, Session::run and Tensor::data.
// It serves Kiln's own hosts and is not a stable interface.
namespace kiln::host {

kiln::Device adopt(std::shared_ptr<Device> device, const DeviceOptions& options = {});

/// The CPU as a device. Each host defines this. A session on the CPU back end calls it unless it is given one.
std::shared_ptr<Device> open_cpu();
/// The one that such sessions share, for as long as anything uses it.
kiln::Device shared_cpu();
/// Natively, the GPU of sessions that are given none. It is open for as long as anything holds it, and once it is lost,
/// a new one takes its place.
kiln::Device shared_gpu();

/// Takes a task, such as a load or a run, from one wait to the next. Tasks may interleave, also on one session.
class Driver {
 public:
  /// Destroying it abandons an unfinished task.
  virtual ~Driver() = default;
  /// Works until the task is finished, or must wait for the returned ticket. Call it again once that is done, and leave
  /// the polling to it. After it has thrown, the task is over and the session stays usable.
  virtual std::optional<Ticket> advance() = 0;
};

template <class Result>
class DriverFor : public Driver {
 public:
  /// Once, after advance() has returned nothing.
  virtual Result take() = 0;
};

/// Takes the compiler a step through a tiny model, for a host whose code is slow at its first call. Call it from one
/// thread until it gives true or throws. A further call starts another round.
bool warm_up();

/// Called where a load tries the GPU back end, and throws if there is no GPU. Without it, the options have a device.
using OpenGpu = std::function<kiln::Device()>;

/// A model of one node, whose inputs may have any shape. An input or output without a name is left out.
struct Operator {
  std::string domain;
  std::string type;
  std::map<std::string, std::int64_t> attributes;
  std::vector<ValueInfo> inputs;
  std::vector<std::string> outputs;
};

/// Verifies and falls back as the options say.
std::unique_ptr<DriverFor<Session>> start_load(std::shared_ptr<const Source> model, const SessionOptions& options,
                                               const OpenGpu& open_gpu = {});
std::unique_ptr<DriverFor<Session>> start_load(const Operator& model, const SessionOptions& options,
                                               const OpenGpu& open_gpu = {});

/// Ends a load: copies the weights that the host keeps, and lets go of the model's sources. Where a read fails, it may
/// be called again.
void close_files(const Session& session);

/// As in the report.
Backend backend_of(const Session& session);
int compilations_of(const Session& session);
/// Session::outputs, with what follows from the inputs' declared shapes added. It traces the model, and never waits.
std::vector<ValueInfo> infer_outputs(const Session& session);

/// Follows Session::inputs, of which only state may be left out. It may go on as Session::overridable, with any gaps.
using Inputs = std::vector<std::optional<Tensor>>;

/// `outputs` has rising positions in Session::outputs, or none for all; the result has those that are no state. It is
/// submitted, and not waited for: a fault in it surfaces at the device's next ticket, or in start_status. An output may
/// be on the host, or be one of the inputs. Runs with state must not overlap.
std::unique_ptr<DriverFor<std::vector<Tensor>>> start_run(const Session& session, Inputs inputs,
                                                          std::vector<int> outputs = {});
/// Reads what kernels have recorded in the runs that a tensor comes from, and fails if that is a fault. Null where
/// there is nothing to read. The outputs of a run share their status.
std::unique_ptr<Driver> start_status(const Tensor& tensor);
/// The same for the run that made the session's latest state.
std::unique_ptr<Driver> start_state_status(const Session& session);

/// Whether runs have left work for idle time.
bool has_background_work(const Session& session);
/// The next piece of that, if there is any. Advance it only while no other task on the session is under way, and start
/// no other before it is gone. Its errors concern nobody, and it may be abandoned at any time.
std::unique_ptr<Driver> start_background_work(const Session& session);

/// Numbers the state that the latest run has left; 0 for none. The state before it is kept until `settle_state` says
/// whether that run has worked, and takes its place again if not.
std::uint32_t latest_state(const Session& session);
void settle_state(const Session& session, std::uint32_t state, bool is_sound);
/// As Session::reset, while no run is under way.
void reset_state(const Session& session);

/// After the GPU has dropped work, with which the session's latest sizes may have been lost.
void forget_sizes(const Session& session);
/// Destroys the buffers that have been idle since the call before, and says whether any idle ones are left.
bool sweep(const kiln::Device& device);

/// Puts tensors in the order of Inputs. An unknown name is an error.
Inputs order_inputs(const Session& session, const NamedTensors& inputs);

/// A GPU tensor from the pool, whose buffer the host fills before it uses the tensor.
Tensor allocate(const kiln::Device& device, DType dtype, std::vector<std::int64_t> shape);

/// A tensor over a buffer of `capacity` bytes that stays the host's: Kiln never writes or destroys it, and no output
/// shares it. Where `capacity` is less than the tensor's size rounded up to 16 bytes, each run copies it.
Tensor wrap(const kiln::Device& device, BufferId buffer, std::int64_t capacity, DType dtype,
            std::vector<std::int64_t> shape);

/// A buffer that starts with the tensor's dense data, valid while the tensor lives. A host tensor is uploaded.
/// A tensor that is larger than any buffer can be goes on in further pieces, each of which but the last is full.
BufferId buffer_of(const kiln::Device& device, const Tensor& tensor, int piece = 0);

/// The bytes of a tensor that is on the host, whatever its status.
const std::byte* data_of(const Tensor& tensor);

/// The elements of a tensor of strings, as a JSON list.
std::string strings_as_json(const Tensor& tensor);

/// Milliseconds since any fixed moment.
using Clock = double (*)();

std::unique_ptr<DriverFor<Tuning>> start_tune(const Session& session, TuneOptions options);
/// A host keeps what tuning finds as text, which may be for any number of devices, and may be corrupt. This gives the
/// device its winners from that.
void recall_winners(const kiln::Device& device, std::string_view store);
/// The text with the winners that the device has found itself.
std::string add_winners_to(const kiln::Device& device, std::string_view store);
/// Has `notify` called after each of those. Before the device is used.
void on_new_winner(const kiln::Device& device, std::function<void()> notify);

// As Session::verify, Session::profile and benchmark. The last takes a session that has not run yet, with the times
// that it and its device took.
std::unique_ptr<DriverFor<Verification>> start_verify(const Session& session, Trial trial);
std::unique_ptr<DriverFor<Profile>> start_profile(const Session& session, Trial trial, Clock now);
std::unique_ptr<DriverFor<Benchmark>> start_benchmark(const Session& session, Trial trial, bool check,
                                                      Benchmark::Times loading, Clock now);

}  // namespace kiln::host
