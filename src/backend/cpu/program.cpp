#include "backend/cpu/program.h"

#include <cstring>
#include <type_traits>

namespace kiln::cpu {
namespace {

template <class T>
void append(std::string& bytes, std::span<const T> items) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would make equal programs differ");
  const auto count = static_cast<uint32_t>(items.size());
  bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
  bytes.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

template <class T>
std::vector<T> take(std::string_view& bytes) {
  uint32_t count = 0;
  std::memcpy(&count, bytes.data(), sizeof count);
  std::vector<T> items(count);
  if (count > 0) std::memcpy(items.data(), bytes.data() + sizeof count, count * sizeof(T));
  bytes.remove_prefix(sizeof count + count * sizeof(T));
  return items;
}

}  // namespace

std::string encode(const Program& program) {
  std::string bytes;
  append<Header>(bytes, {&program.header, 1});
  append<Loop>(bytes, program.loops);
  append<Instruction>(bytes, program.instructions);
  return bytes;
}

Program decode(std::string_view bytes) { return {take<Header>(bytes)[0], take<Loop>(bytes), take<Instruction>(bytes)}; }

}  // namespace kiln::cpu
