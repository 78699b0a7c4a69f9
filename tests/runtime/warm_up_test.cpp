#include "runtime/warm_up.h"

#include <gtest/gtest.h>

#include <set>

namespace kiln::runtime {
namespace {

TEST(WarmUp, MakesTheKindsOfKernelThatMostModelsNeed) {
  const plan::Plan plan = warm_up().get();
  std::set<std::string_view> kinds;
  for (const plan::Kernel& kernel : plan.kernels) kinds.insert(plan::kind_of(kernel));
  for (const char* kind : {"attention", "gemm", "gemv", "rows"}) EXPECT_TRUE(kinds.contains(kind)) << kind;
  EXPECT_FALSE(plan.load_kernels.empty());
}

}  // namespace
}  // namespace kiln::runtime
