#pragma once

#include <cstddef>
#include <cstdint>

#include "kiln/device.h"

// What the TypeScript host provides: gpu/device.ts, files/sources.ts and bridge/core.ts in web/src. Sizes travel as
// doubles, which hold more than 32 bits and are plain numbers in JavaScript. A call that fails throws kiln::Error,
// through raise().
namespace kiln::web::js {

enum class SourceId : std::uint32_t {};

#define KILN_IMPORT(name) __attribute__((import_module("kiln"), import_name(#name)))

KILN_IMPORT(createBuffer) host::BufferId create_buffer(double size, bool uniform);
KILN_IMPORT(destroyBuffer) void destroy_buffer(host::BufferId buffer);
KILN_IMPORT(write) void write(host::BufferId buffer, const std::byte* data, std::size_t size);
KILN_IMPORT(writeSource) void write_source(host::BufferId buffer, SourceId source, double offset, double size);
KILN_IMPORT(copy) void copy(host::BufferId from, host::BufferId to, double size);
KILN_IMPORT(createPipeline)
host::PipelineId create_pipeline(const char* wgsl, std::size_t wgsl_size, const char* bindings, std::size_t count);
KILN_IMPORT(destroyPipeline) void destroy_pipeline(host::PipelineId pipeline);
KILN_IMPORT(createGroup)
host::GroupId create_group(host::PipelineId pipeline, const host::BufferRange* ranges, std::size_t count);
KILN_IMPORT(destroyGroup) void destroy_group(host::GroupId group);
KILN_IMPORT(submit) void submit(const host::Dispatch* dispatches, std::size_t count);
KILN_IMPORT(submitTimed)
host::Ticket submit_timed(const host::Dispatch* dispatches, std::size_t count, double* into, std::size_t passes);
KILN_IMPORT(compileMs) double compile_ms(host::PipelineId pipeline);
KILN_IMPORT(now) double now();
/// These three give 0 where there is nothing to wait for.
KILN_IMPORT(awaitWrite) host::Ticket await_write(host::BufferId buffer);
KILN_IMPORT(awaitBuffers) host::Ticket await_buffers(const host::BufferId* buffers, std::size_t count);
KILN_IMPORT(awaitTurn) host::Ticket await_turn();
KILN_IMPORT(awaitCpu) host::Ticket await_cpu(int threads);
KILN_IMPORT(awaitPipelines) host::Ticket await_pipelines(const host::PipelineId* pipelines, std::size_t count);
KILN_IMPORT(awaitWork) host::Ticket await_work();
KILN_IMPORT(read) host::Ticket read(host::BufferId buffer, std::byte* into, std::size_t size);
KILN_IMPORT(poll) bool poll(host::Ticket ticket);
KILN_IMPORT(abandon) void abandon(host::Ticket ticket);

KILN_IMPORT(openExternal) SourceId open_external(SourceId model, const char* location, std::size_t size);
KILN_IMPORT(sourceSize) double source_size(SourceId source);
/// False where the range is not in memory.
KILN_IMPORT(readSource) bool read_source(SourceId source, double offset, std::byte* into, std::size_t size);
KILN_IMPORT(closeSource) void close_source(SourceId source);

KILN_IMPORT(saveWinners) void save_winners();

/// The text that the current export returns, a warning beside it, or the error that it ends with.
KILN_IMPORT(reply) void reply(const char* text, std::size_t size);
KILN_IMPORT(warn) void warn(const char* text, std::size_t size);
KILN_IMPORT(reject) void reject(const char* text, std::size_t size);

#undef KILN_IMPORT

static_assert(sizeof(host::BufferRange) == 12 && sizeof(host::Dispatch) == 16, "the host reads these as 32-bit words");

}  // namespace kiln::web::js
