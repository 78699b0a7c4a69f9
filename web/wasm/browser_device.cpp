#include "browser_device.h"

#include <utility>
#include <vector>

#include "kiln/error.h"

namespace kiln::web {
namespace {

using host::BufferId;
using host::GroupId;
using host::PipelineId;
using host::Ticket;

class BrowserDevice final : public host::Device {
 public:
  explicit BrowserDevice(host::DeviceInfo info) : info_(std::move(info)) {}
  const host::DeviceInfo& info() const override { return info_; }
  double now() override { return js::now(); }

  BufferId create_buffer(std::int64_t size, host::Usage usage) override {
    return js::create_buffer(static_cast<double>(size), usage == host::Usage::Uniform);
  }
  void destroy_buffer(BufferId buffer) override { js::destroy_buffer(buffer); }
  void write(BufferId buffer, std::span<const std::byte> data) override { js::write(buffer, data.data(), data.size()); }
  void write(BufferId buffer, const Source& source, std::int64_t offset, std::int64_t size) override {
    if (const auto* outside = dynamic_cast<const BrowserSource*>(&source)) {
      js::write_source(buffer, outside->id(), static_cast<double>(offset), static_cast<double>(size));
      return;
    }
    std::vector<std::byte> data(size);
    source.read(offset, data);
    write(buffer, data);
  }
  void copy(BufferId from, BufferId to, std::int64_t size) override { js::copy(from, to, static_cast<double>(size)); }

  PipelineId create_pipeline(std::string_view wgsl, std::string_view bindings) override {
    return js::create_pipeline(wgsl.data(), wgsl.size(), bindings.data(), bindings.size());
  }
  void destroy_pipeline(PipelineId pipeline) override { js::destroy_pipeline(pipeline); }
  GroupId create_group(PipelineId pipeline, std::span<const host::BufferRange> ranges) override {
    return js::create_group(pipeline, ranges.data(), ranges.size());
  }
  void destroy_group(GroupId group) override { js::destroy_group(group); }
  void submit(std::span<const host::Dispatch> dispatches) override { js::submit(dispatches.data(), dispatches.size()); }
  std::optional<Ticket> submit_timed(std::span<const host::Dispatch> dispatches,
                                     std::span<double> nanoseconds) override {
    return js::submit_timed(dispatches.data(), dispatches.size(), nanoseconds.data(), nanoseconds.size());
  }
  double compile_ms(PipelineId pipeline) override { return js::compile_ms(pipeline); }

  std::optional<Ticket> await_write(BufferId buffer) override { return if_issued(js::await_write(buffer)); }
  std::optional<Ticket> await_buffers(std::span<const BufferId> buffers) override {
    return if_issued(js::await_buffers(buffers.data(), buffers.size()));
  }
  std::optional<Ticket> await_turn() override { return if_issued(js::await_turn()); }
  std::optional<Ticket> await_cpu(int threads) override { return js::await_cpu(threads); }
  Ticket await_pipelines(std::span<const PipelineId> pipelines) override {
    return js::await_pipelines(pipelines.data(), pipelines.size());
  }
  Ticket await_work() override { return js::await_work(); }
  Ticket read(BufferId buffer, std::span<std::byte> into) override {
    return js::read(buffer, into.data(), into.size());
  }
  bool poll(Ticket ticket) override { return js::poll(ticket); }
  void abandon(Ticket ticket) override { js::abandon(ticket); }
  void wait(Ticket /*ticket*/) override { throw Error("internal error in Kiln: a browser cannot block for the GPU"); }

 private:
  host::DeviceInfo info_;
};

}  // namespace

std::shared_ptr<host::Device> browser_device(host::DeviceInfo info) {
  return std::make_shared<BrowserDevice>(std::move(info));
}

}  // namespace kiln::web
