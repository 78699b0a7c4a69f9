// The CPU as the core sees it in a browser: web/src/cpu/device.ts takes these calls on to the other module.
#include <vector>

#include "browser_device.h"
#include "kiln/host.h"

namespace kiln::web {
namespace js::cpu {

using host::BufferId;
using host::GroupId;
using host::PipelineId;
using host::Ticket;

#define KILN_IMPORT(name) __attribute__((import_module("cpu"), import_name(#name)))

KILN_IMPORT(threads) int threads(int wanted);
KILN_IMPORT(createBuffer) BufferId create_buffer(double size);
KILN_IMPORT(destroyBuffer) void destroy_buffer(BufferId buffer);
KILN_IMPORT(write) void write(BufferId buffer, const std::byte* data, std::size_t size);
KILN_IMPORT(writeSource) void write_source(BufferId buffer, SourceId source, double offset, double size);
KILN_IMPORT(copy) void copy(BufferId from, BufferId to, double size);
KILN_IMPORT(createProgram) PipelineId create_program(const char* bytes, std::size_t size);
KILN_IMPORT(destroyProgram) void destroy_program(PipelineId program);
KILN_IMPORT(createGroup) GroupId create_group(const host::BufferRange* ranges, std::size_t count);
KILN_IMPORT(destroyGroup) void destroy_group(GroupId group);
/// With a place for their times, it gives a ticket.
KILN_IMPORT(submit) Ticket submit(const host::Dispatch* dispatches, std::size_t count, double* nanoseconds);
/// These two give 0 where there is nothing to wait for.
KILN_IMPORT(awaitWrite) Ticket await_write(BufferId buffer);
KILN_IMPORT(awaitTurn) Ticket await_turn();
KILN_IMPORT(awaitWork) Ticket await_work();
KILN_IMPORT(read) Ticket read(BufferId buffer, std::byte* into, std::size_t size);
KILN_IMPORT(poll) bool poll(Ticket ticket);
KILN_IMPORT(abandon) void abandon(Ticket ticket);

#undef KILN_IMPORT

}  // namespace js::cpu

namespace {

using host::BufferId;
using host::GroupId;
using host::PipelineId;
using host::Ticket;

class CpuDevice final : public host::Device {
 public:
  const host::DeviceInfo& info() const override { return info_; }
  int threads(int wanted) override { return js::cpu::threads(wanted); }

  BufferId create_buffer(std::int64_t size, host::Usage /*usage*/) override {
    return js::cpu::create_buffer(static_cast<double>(size));
  }
  void destroy_buffer(BufferId buffer) override { js::cpu::destroy_buffer(buffer); }
  void write(BufferId buffer, std::span<const std::byte> data) override {
    js::cpu::write(buffer, data.data(), data.size());
  }
  void write(BufferId buffer, const Source& source, std::int64_t offset, std::int64_t size) override {
    if (const auto* outside = dynamic_cast<const BrowserSource*>(&source)) {
      js::cpu::write_source(buffer, outside->id(), static_cast<double>(offset), static_cast<double>(size));
      return;
    }
    std::vector<std::byte> data(size);
    source.read(offset, data);
    write(buffer, data);
  }
  void copy(BufferId from, BufferId to, std::int64_t size) override {
    js::cpu::copy(from, to, static_cast<double>(size));
  }

  PipelineId create_pipeline(std::string_view program, std::string_view /*bindings*/) override {
    return js::cpu::create_program(program.data(), program.size());
  }
  void destroy_pipeline(PipelineId pipeline) override { js::cpu::destroy_program(pipeline); }
  double compile_ms(PipelineId /*pipeline*/) override { return 0; }
  GroupId create_group(PipelineId /*pipeline*/, std::span<const host::BufferRange> ranges) override {
    return js::cpu::create_group(ranges.data(), ranges.size());
  }
  void destroy_group(GroupId group) override { js::cpu::destroy_group(group); }
  void submit(std::span<const host::Dispatch> dispatches) override {
    js::cpu::submit(dispatches.data(), dispatches.size(), nullptr);
  }
  std::optional<Ticket> submit_timed(std::span<const host::Dispatch> dispatches,
                                     std::span<double> nanoseconds) override {
    return js::cpu::submit(dispatches.data(), dispatches.size(), nanoseconds.data());
  }

  std::optional<Ticket> await_write(BufferId buffer) override { return if_issued(js::cpu::await_write(buffer)); }
  std::optional<Ticket> await_turn() override { return if_issued(js::cpu::await_turn()); }
  Ticket await_pipelines(std::span<const PipelineId> /*pipelines*/) override { return await_work(); }
  Ticket await_work() override { return js::cpu::await_work(); }
  Ticket read(BufferId buffer, std::span<std::byte> into) override {
    return js::cpu::read(buffer, into.data(), into.size());
  }
  bool poll(Ticket ticket) override { return js::cpu::poll(ticket); }
  void abandon(Ticket ticket) override { js::cpu::abandon(ticket); }
  void wait(Ticket /*ticket*/) override { throw Error("internal error in Kiln: a browser cannot block for a run"); }

 private:
  host::DeviceInfo info_ = host::cpu_info();
};

}  // namespace
}  // namespace kiln::web

std::shared_ptr<kiln::host::Device> kiln::host::open_cpu() { return std::make_shared<web::CpuDevice>(); }
