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
/// thread until it gives true.
bool warm_up();

/// For the GPU back end, `options` has a device.
std::unique_ptr<DriverFor<Session>> start_load(std::shared_ptr<const Source> model, const SessionOptions& options);

/// Ends a load, after any verification: copies the weights that the host keeps, and lets go of the model's sources.
/// Where a read fails, it may be called again.
void close_files(const Session& session);

/// Whether a load is to be verified: it has a trial, and that leaves no size to be made up.
bool verifies_at_load(const Session& session, const Trial& trial);
/// The session to hand out for one that has loaded. Its runs heed the options' `verify`, and fall back on their
/// `fallbacks`, which are those not yet tried.
Session guard(const Session& session, const SessionOptions& options);
/// As in the report.
Backend backend_of(const Session& session);
int compilations_of(const Session& session);

/// `inputs` follows Session::inputs, and `outputs` has rising positions in Session::outputs, or none for all. The
/// result is submitted, and not waited for: a fault in it surfaces at the device's next ticket, or in start_status. An
/// output may be on the host, or be one of the inputs.
std::unique_ptr<DriverFor<std::vector<Tensor>>> start_run(const Session& session, std::vector<Tensor> inputs,
                                                          std::vector<int> outputs = {});
/// Reads what kernels have recorded in the runs that a tensor comes from, and fails if that is a fault. Null where
/// there is nothing to read. The outputs of a run share their status.
std::unique_ptr<Driver> start_status(const Tensor& tensor);
/// After the GPU has dropped work, with which the session's latest sizes may have been lost.
void forget_sizes(const Session& session);
/// Destroys the buffers that have been idle since the call before, and says whether any idle ones are left.
bool sweep(const kiln::Device& device);

/// Puts tensors in the order of Session::inputs. A name that is missing or unknown is an error.
std::vector<Tensor> order_inputs(const Session& session, const NamedTensors& inputs);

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

/// Milliseconds since any fixed moment.
using Clock = double (*)();

// As Session::verify, Session::profile and benchmark. The last takes a session that has not run yet, with the times
// that it and its device took.
std::unique_ptr<DriverFor<Verification>> start_verify(const Session& session, Trial trial);
std::unique_ptr<DriverFor<Profile>> start_profile(const Session& session, Trial trial, Clock now);
std::unique_ptr<DriverFor<Benchmark>> start_benchmark(const Session& session, Trial trial, bool check,
                                                      Benchmark::Times loading, Clock now);

}  // namespace kiln::host
