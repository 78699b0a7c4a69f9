// kiln-cpu.wasm: the CPU back end's interpreter, as web/src/cpu/module.ts declares it. Its instances share one memory.
// That of the page makes all calls but for run() and serve(). No call throws; one that runs out of memory traps.
#include <cstdlib>

#include "backend/cpu/run/runner.h"

#define KILN_EXPORT(name) extern "C" __attribute__((export_name(#name)))

__attribute__((import_module("kiln"), import_name("isPauseDue"))) bool is_pause_due();

namespace kiln::cpu {
namespace {
constexpr size_t kStackBytes = 256 << 10;

Resources* resources;
Runner* runner;
std::vector<uint32_t> scratch;

template <class T>
std::span<const T> scratch_items(size_t count) {
  return {reinterpret_cast<const T*>(scratch.data()), count};
}

}  // namespace

KILN_EXPORT(start) void kiln_start() {
  resources = new Resources;
  runner = new Runner;
}

/// Arrays are passed at its start.
KILN_EXPORT(scratch) void* kiln_scratch(size_t size) {
  if (scratch.size() * 4 < size) scratch = std::vector<uint32_t>(size / 4 + 1);
  return scratch.data();
}

/// The top of a stack for a worker's instance, or null.
KILN_EXPORT(newStack) void* kiln_new_stack() {
  auto* bottom = static_cast<std::byte*>(std::aligned_alloc(64, kStackBytes));
  return bottom != nullptr ? bottom + kStackBytes : nullptr;
}

KILN_EXPORT(createBuffer) host::BufferId kiln_create_buffer(size_t size) { return resources->create_buffer(size); }
KILN_EXPORT(destroyBuffer) void kiln_destroy_buffer(host::BufferId buffer) { resources->destroy_buffer(buffer); }
KILN_EXPORT(dataOf) std::byte* kiln_data_of(host::BufferId buffer) { return resources->data(buffer); }

KILN_EXPORT(createProgram) host::PipelineId kiln_create_program(size_t size) {
  return resources->create_program({scratch_items<char>(size).data(), size});
}
KILN_EXPORT(destroyProgram) void kiln_destroy_program(host::PipelineId program) { resources->destroy_program(program); }

KILN_EXPORT(createGroup) host::GroupId kiln_create_group(size_t count) {
  return resources->create_group(scratch_items<host::BufferRange>(count));
}
KILN_EXPORT(destroyGroup) void kiln_destroy_group(host::GroupId group) { resources->destroy_group(group); }

KILN_EXPORT(prepare) void kiln_prepare(size_t count, int threads) {
  runner->prepare(*resources, scratch_items<host::Dispatch>(count), threads);
}
KILN_EXPORT(onlyCopies) bool kiln_only_copies() { return runner->only_copies(); }
KILN_EXPORT(run) void kiln_run(size_t call) { runner->run(call); }
/// For the page's own thread, which it leaves as soon as the page is due a turn.
KILN_EXPORT(runUntilPause) int kiln_run_until_pause(size_t call, int first) {
  return runner->run_until(call, first, [] { return is_pause_due(); });
}
KILN_EXPORT(serve) void kiln_serve(int thread) { runner->team().serve(thread); }

}  // namespace kiln::cpu
