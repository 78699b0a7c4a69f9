#include <algorithm>
#include <map>

#include "compile/passes.h"

namespace kiln::compile {
namespace {

// The first and last kernel that use a buffer. The first of a dispatch stands for all of it.
struct Life {
  int buffer = 0;
  int first = -1;
  int last = -1;
  int64_t bytes = 0;
};

// The lives in a slot, as last kernel by first.
using Slot = std::map<int, int>;

constexpr size_t kSearchedSlots = 256;

bool is_free(const Slot& slot, const Life& life) {
  const auto after = slot.upper_bound(life.last);
  return after == slot.begin() || std::prev(after)->second < life.first;
}

// What is used both in a loop and outside it lasts for all steps.
void extend_over_loops(const std::vector<plan::Kernel>& kernels, std::vector<Life>& lives) {
  const auto is_same_loop = [&](int a, int b) {
    return b >= 0 && b < std::ssize(kernels) && kernels[a].repeat && kernels[a].repeat == kernels[b].repeat;
  };
  for (Life& life : lives) {
    if (is_same_loop(life.first, life.last)) continue;
    while (is_same_loop(life.first, life.first - 1)) --life.first;
    while (is_same_loop(life.last, life.last + 1)) ++life.last;
  }
}

// The first fit, or their number. Past the first slots, it tries as many more from where the last search ended.
size_t free_slot(const std::vector<Slot>& slots, const Life& life, size_t& next) {
  for (size_t i = 0; i < std::min(slots.size(), 2 * kSearchedSlots); ++i) {
    const size_t slot = i < kSearchedSlots ? i : kSearchedSlots + next++ % (slots.size() - kSearchedSlots);
    if (is_free(slots[slot], life)) return slot;
  }
  return slots.size();
}

}  // namespace

// Slots are whole GPU buffers, not ranges of an arena, because one dispatch cannot both read and write a buffer.
void plan_memory(Compilation& compilation) {
  plan::Plan& plan = compilation.plan;
  std::vector<Life> lives(plan.buffers.size());
  for (int position = 0, time = 0; position < plan.kernels.size(); ++position) {
    if (!plan.kernels[position].joins_previous) time = position;
    for (const int id : buffers_of(plan.kernels[position])) {
      Life& life = lives[id];
      if (life.first < 0) life = {id, time, time, compilation.graph.symbols.hint(plan.buffers[id].bytes)};
      life.last = time;
    }
  }
  std::erase_if(
      lives, [&](const Life& life) { return life.first < 0 || plan.buffers[life.buffer].role != plan::Role::Scratch; });
  extend_over_loops(plan.kernels, lives);
  // Largest first, so that a slot never has to grow.
  std::stable_sort(lives.begin(), lives.end(), [](const Life& a, const Life& b) { return a.bytes > b.bytes; });
  std::vector<Slot> slots;
  size_t next = 0;
  for (const Life& life : lives) {
    const size_t slot = free_slot(slots, life, next);
    if (slot == slots.size()) slots.emplace_back();
    slots[slot].emplace(life.first, life.last);
    plan.buffers[life.buffer].slot = static_cast<int>(slot);
  }
  plan.slot_count = static_cast<int>(slots.size());
}

}  // namespace kiln::compile
