#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/source.h"

// The boundary between the core and a WebGPU implementation, or the CPU. It serves Kiln's own hosts and is not a stable
// interface.
namespace kiln::host {

enum class BufferId : std::uint32_t {};
enum class PipelineId : std::uint32_t {};
enum class GroupId : std::uint32_t {};
/// Names an asynchronous request.
enum class Ticket : std::uint32_t {};

struct DeviceInfo {
  std::string adapter;
  bool software = false;
  std::int64_t max_binding_bytes = 0;
  std::int64_t max_buffer_bytes = 0;
  int max_bindings = 0;
  int max_workgroup_bytes = 0;
  /// In a workgroup, and along its first axis.
  int max_threads = 256;
  /// By their names in WebGPU or WGSL, such as "timestamp-query" and "subgroup_id".
  std::vector<std::string> features;
  /// Whether it is the CPU back end, whose pipelines are the programs of src/backend/cpu/program.h in place of WGSL.
  bool is_cpu = false;
  /// The side of the square float16 subgroup matrices that shaders may use, or 0, and the threads that share one.
  int matrix_side = 0;
  int subgroup_size = 0;
};

/// The same in every host.
DeviceInfo cpu_info();

enum class Usage : std::uint8_t { Storage, Uniform };

struct BufferRange {
  BufferId buffer{};
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

struct Dispatch {
  PipelineId pipeline{};
  GroupId group{};
  std::uint32_t x = 0;
  std::uint32_t y = 0;
};

/// Calls take effect in order, and none but wait() blocks. Anything may be destroyed while submitted work uses it.
/// Where a host has threads, calls come from any of them, also at once.
/// A GPU may drop a submit, or the end of one, without a word. The host finds that out, and fails what depends on it.
class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;
  /// For the CPU: starts `wanted` threads, or with 0 its default, and says how many a run may count on.
  virtual int threads(int /*wanted*/) { return 1; }

  /// For a GPU: milliseconds since any fixed moment.
  virtual double now() { return 0; }
  /// The size of the buffers that it keeps for write() and read().
  virtual std::int64_t staging_bytes() const { return 0; }

  virtual BufferId create_buffer(std::int64_t size, Usage usage) = 0;
  virtual void destroy_buffer(BufferId buffer) = 0;
  /// Both write from the buffer's start, and pad a length that is no multiple of 4.
  virtual void write(BufferId buffer, std::span<const std::byte> data) = 0;
  virtual void write(BufferId buffer, const Source& source, std::int64_t offset, std::int64_t size) = 0;
  /// Copies the first `size` bytes, a multiple of 4.
  virtual void copy(BufferId from, BufferId to, std::int64_t size) = 0;

  /// Starts compiling: WGSL on a GPU. Binding 0 is a uniform buffer; `bindings` has an 'r' or a 'w' for each storage
  /// buffer.
  virtual PipelineId create_pipeline(std::string_view code, std::string_view bindings) = 0;
  virtual void destroy_pipeline(PipelineId pipeline) = 0;
  /// How long a pipeline that has compiled took to.
  virtual double compile_ms(PipelineId pipeline) = 0;
  /// May be called while the pipeline still compiles.
  virtual GroupId create_group(PipelineId pipeline, std::span<const BufferRange> ranges) = 0;
  virtual void destroy_group(GroupId group) = 0;
  /// One compute pass, in one submit. The pipelines have compiled.
  virtual void submit(std::span<const Dispatch> dispatches) = 0;
  /// Like submit, with a pass for each dispatch; or, on a GPU, one for all if `nanoseconds` has room for only one. Done
  /// when the passes' GPU times are there, and it stays valid until then. A device without timestamps submits nothing
  /// and gives no ticket.
  virtual std::optional<Ticket> submit_timed(std::span<const Dispatch> /*dispatches*/,
                                             std::span<double> /*nanoseconds*/) {
    return std::nullopt;
  }

  /// A host may still be getting the bytes of a write from a source. It then gives a ticket, before which the buffer
  /// must not be used.
  virtual std::optional<Ticket> await_write(BufferId /*buffer*/) { return std::nullopt; }
  /// A host whose create_buffer fails only later gives a ticket for those of these buffers that it has made in this
  /// step, and that nothing has used yet. If that fails, they are unfit for use, and nothing else is spoilt.
  virtual std::optional<Ticket> await_buffers(std::span<const BufferId> /*buffers*/) { return std::nullopt; }
  /// Asked between the steps of loading. A host whose thread has other duties gives a ticket when it is their turn.
  virtual std::optional<Ticket> await_turn() { return std::nullopt; }
  /// A host that has to fetch its CPU back end gives a ticket, before which no session may be made on that.
  virtual std::optional<Ticket> await_cpu(int /*threads*/) { return std::nullopt; }
  /// Done when these have compiled. Fails if one of them has failed, however long ago.
  virtual Ticket await_pipelines(std::span<const PipelineId> pipelines) = 0;
  /// Done when the GPU has finished all work submitted so far.
  virtual Ticket await_work() = 0;
  /// Done when the buffer's first bytes are in `into`, which stays valid until then.
  virtual Ticket read(BufferId buffer, std::span<std::byte> into) = 0;
  /// Whether the request is done, after which the ticket is spent. Throws the cause if it, or work before it, failed.
  virtual bool poll(Ticket ticket) = 0;
  /// Spends a ticket that will not be polled. Nothing is written for it after this.
  virtual void abandon(Ticket ticket) = 0;
  /// Blocks until poll would not return false. The browser's host awaits instead, and never calls this.
  virtual void wait(Ticket ticket) = 0;
};

}  // namespace kiln::host
