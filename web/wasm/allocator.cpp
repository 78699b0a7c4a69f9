// Compiling makes and drops millions of small objects, for which a free list is several times quicker than malloc.
#include <array>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

constexpr std::size_t kStep = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
constexpr std::size_t kLargestSmall = 128;
/// A chunk is aligned to its size, holds blocks of one size class, and is never given back.
constexpr std::size_t kChunkBytes = 64 << 10;

struct FreeBlock {
  FreeBlock* next;
};

/// By size class, which is a size in steps.
std::array<FreeBlock*, kLargestSmall / kStep + 1> free_lists;
/// For all of the address space. It is 0 where there is no chunk.
std::array<std::uint8_t, UINTPTR_MAX / kChunkBytes + 1> size_classes;

std::uint8_t& size_class_at(const void* address) {
  return size_classes[reinterpret_cast<std::uintptr_t>(address) / kChunkBytes];
}

void* allocated(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void give_back(void* block, std::size_t size_class) {
  free_lists[size_class] = new (block) FreeBlock{free_lists[size_class]};
}

[[gnu::noinline]] void add_chunk(std::size_t size_class) {
  auto* chunk = static_cast<std::byte*>(allocated(std::aligned_alloc(kChunkBytes, kChunkBytes)));
  size_class_at(chunk) = static_cast<std::uint8_t>(size_class);
  const std::size_t size = size_class * kStep;
  for (std::size_t block = kChunkBytes / size; block-- > 0;) give_back(chunk + block * size, size_class);
}

}  // namespace

void* operator new(std::size_t size) {
  if (size == 0 || size > kLargestSmall) return allocated(std::malloc(size));
  const std::size_t size_class = (size + kStep - 1) / kStep;
  if (free_lists[size_class] == nullptr) add_chunk(size_class);
  return std::exchange(free_lists[size_class], free_lists[size_class]->next);
}

void operator delete(void* memory) noexcept {
  if (const std::size_t size_class = size_class_at(memory); size_class != 0) return give_back(memory, size_class);
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
