#include "backend/cpu/run/computer.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

constexpr size_t kCacheLine = 64;

void copy_rows(const Call& call) {
  const auto bytes = [&](int word) { return 4 * static_cast<size_t>(call.uniforms[word]); };
  for (int row = 0; row < call.uniforms[0]; ++row) {
    std::memcpy(call.buffers[1].data() + row * bytes(3), call.buffers[0].data() + row * bytes(2), bytes(1));
  }
}

}  // namespace

void Computer::Free::operator()(std::byte* data) const { std::free(data); }

host::BufferId Computer::create_buffer(size_t size) {
  auto* data = static_cast<std::byte*>(
      std::aligned_alloc(kCacheLine, (size + kSlackBytes + kCacheLine) / kCacheLine * kCacheLine));
  if (data == nullptr) return {};
  std::memset(data + size, 0, kSlackBytes);
  return buffers_.add(std::unique_ptr<std::byte, Free>(data));
}

host::GroupId Computer::create_group(std::span<const host::BufferRange> ranges) {
  std::vector<std::span<std::byte>> group;
  group.reserve(ranges.size());
  for (const auto& [buffer, offset, size] : ranges) group.emplace_back(data(buffer) + offset, size);
  return groups_.add(std::move(group));
}

void Computer::prepare(std::span<const host::Dispatch> dispatches, int threads) {
  calls_.clear();
  for (const host::Dispatch& dispatch : dispatches) {
    const std::span group(groups_[dispatch.group]);
    const Linked& program = *programs_[dispatch.pipeline];
    const int wanted = program.header.routine == Routine::CopyRows ? 1 : static_cast<int>(dispatch.x);
    const Call& call = calls_.emplace_back(
        Call{&program, reinterpret_cast<const int32_t*>(group[0].data()), group.subspan(1), std::min(wanted, threads)});
    while (machines_.size() < call.threads) machines_.push_back(std::make_unique<Machine>());
    for (int thread = 0; thread < call.threads; ++thread) machines_[thread]->reserve(program);
  }
}

bool Computer::only_copies() const {
  return std::ranges::all_of(calls_,
                             [](const Call& call) { return call.program->header.routine == Routine::CopyRows; });
}

void Computer::run(size_t position) {
  const Call& call = calls_[position];
  if (call.program->header.routine == Routine::CopyRows) return copy_rows(call);
  constexpr std::array kRoutines{run_tiles, run_product, run_window, run_attention, run_suppress};
  const auto routine = kRoutines[static_cast<size_t>(call.program->header.routine)];
  machines_[0]->begin(call);
  team_.share(routine(*machines_[0], nullptr), call.threads, [&](int thread, Team::Tasks& tasks) {
    if (thread > 0) machines_[thread]->begin(call);
    routine(*machines_[thread], &tasks);
  });
}

}  // namespace kiln::cpu
