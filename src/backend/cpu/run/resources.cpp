#include "backend/cpu/run/resources.h"

#include <cstdlib>
#include <cstring>

namespace kiln::cpu {
namespace {

constexpr size_t kCacheLine = 64;

}  // namespace

void Resources::Free::operator()(std::byte* data) const { std::free(data); }

host::BufferId Resources::create_buffer(size_t size) {
  auto* data = static_cast<std::byte*>(
      std::aligned_alloc(kCacheLine, (size + kSlackBytes + kCacheLine) / kCacheLine * kCacheLine));
  if (data == nullptr) return {};
  std::memset(data + size, 0, kSlackBytes);
  return buffers_.add(std::unique_ptr<std::byte, Free>(data));
}

host::GroupId Resources::create_group(std::span<const host::BufferRange> ranges) {
  std::vector<std::span<std::byte>> group;
  group.reserve(ranges.size());
  for (const auto& [buffer, offset, size] : ranges) group.emplace_back(data(buffer) + offset, size);
  return groups_.add(std::move(group));
}

Call Resources::call_of(const host::Dispatch& dispatch) {
  const std::span group(groups_[dispatch.group]);
  const Linked& program = *programs_[dispatch.pipeline];
  const int threads = program.header.routine == Routine::CopyRows ? 1 : static_cast<int>(dispatch.x);
  return {&program, reinterpret_cast<const int32_t*>(group[0].data()), group.subspan(1), threads};
}

}  // namespace kiln::cpu
