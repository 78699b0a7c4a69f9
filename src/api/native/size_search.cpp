#include "api/native/size_search.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <set>
#include <span>

namespace kiln::api {
namespace {

constexpr size_t kMaxAttempts = 400;
/// The sides of images and the lengths of text and sound that models are built for.
constexpr std::array<int64_t, 12> kUsualLengths{64, 256, 512, 224, 32, 48, 128, 384, 640, 1024, 4000, 16000};
/// Of a batch, of colours, and of an empty cache.
constexpr std::array<int64_t, 3> kUsualCounts{1, 3, 0};

/// What `size` should be if one of the numbers is the size that was expected, or if two of them are in its proportion.
Sizes hinted(int64_t size, const Sizes& numbers) {
  Sizes sizes;
  if (std::ranges::count(numbers, size) > 0) sizes = numbers;
  for (const int64_t came : numbers) {
    if (came <= 1 || size % came != 0) continue;
    // A size of 1 would often pass by broadcasting.
    for (const int64_t expected : numbers) {
      if (expected > 1) sizes.push_back(expected * (size / came));
    }
  }
  return sizes;
}

/// The likeliest first.
std::vector<Sizes> neighbours(const Sizes& sizes, const Lengths& lengths, const Sizes& numbers) {
  std::vector<Sizes> found;
  const auto change_together = [&](std::span<const std::vector<size_t>> inputs, int64_t length) {
    Sizes& changed = found.emplace_back(sizes);
    for (const size_t position : std::views::join(inputs)) changed[position] = length;
  };
  for (const int64_t length : kUsualLengths) change_together(lengths, length);
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const int64_t size : hinted(sizes[i], numbers)) found.emplace_back(sizes)[i] = size;
  }
  // Of two sizes that must be equal, the larger gives way.
  const auto total = [](const Sizes& changed) { return std::reduce(changed.begin(), changed.end()); };
  std::ranges::stable_sort(found.begin() + kUsualLengths.size(), found.end(), {}, total);
  // As for a state that starts as one element, and is broadcast.
  for (const std::vector<size_t>& input : lengths) change_together({&input, 1}, 1);
  for (const int64_t count : kUsualCounts) {
    for (size_t i = 0; i < sizes.size(); ++i) found.emplace_back(sizes)[i] = count;
  }
  for (const int64_t length : kUsualLengths) {
    for (size_t i = 0; i < sizes.size(); ++i) found.emplace_back(sizes)[i] = length;
  }
  return found;
}

}  // namespace

Sizes search_sizes(Sizes start, const Lengths& lengths, FunctionRef<std::optional<Refusal>(const Sizes&)> attempt) {
  struct Candidate {
    Sizes sizes;
    /// Of the refusal that led to it.
    int depth = -1;
  };
  std::vector<Candidate> stack{{start}};
  std::set<Sizes> tried;
  Candidate best{std::move(start)};
  while (!stack.empty() && tried.size() < kMaxAttempts) {
    const Candidate candidate = std::move(stack.back());
    stack.pop_back();
    if (!tried.insert(candidate.sizes).second) continue;
    const std::optional<Refusal> refusal = attempt(candidate.sizes);
    if (!refusal) return candidate.sizes;
    if (refusal->depth > best.depth) best = {candidate.sizes, refusal->depth};
    if (refusal->depth < candidate.depth) continue;
    // A step that gets further is followed at once. One that gets as far waits, since a node may need two changes.
    std::vector<Candidate> next;
    for (Sizes& sizes : neighbours(candidate.sizes, lengths, refusal->numbers))
      next.push_back({std::move(sizes), refusal->depth});
    stack.insert(refusal->depth > candidate.depth ? stack.end() : stack.begin(), next.rbegin(), next.rend());
  }
  return best.sizes;
}

}  // namespace kiln::api
