#include "ir/expr/recent_results.h"

namespace kiln {
namespace {

constexpr size_t kPlaces = 4096;

// A bare pointer, since the destructor of a static object may still compile after the thread's own have run.
thread_local RecentResult* results = nullptr;
thread_local bool has_had_owner = false;

struct Owner {
  ~Owner() { delete[] std::exchange(results, nullptr); }
};

}  // namespace

RecentResult& recent_result(Op op, const Expr& a, const Expr& b) {
  if (results == nullptr) results = new RecentResult[kPlaces];
  if (!std::exchange(has_had_owner, true)) {
    thread_local const Owner owner;
  }
  return results[(a->hash + 31 * b->hash + static_cast<uint64_t>(op)) % kPlaces];
}

}  // namespace kiln
