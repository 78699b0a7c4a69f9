#include "device/winners.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace kiln {
namespace {

std::string schedule_in(const std::string& store, const std::string& identity, const std::string& size_class) {
  Winners winners(identity);
  winners.recall(store);
  return winners.find(size_class).value_or(Winner{"none"}).schedule;
}

std::string stored(const std::string& identity, const std::string& size_class, const Winner& winner,
                   const std::string& store = {}) {
  Winners winners(identity);
  winners.keep(size_class, winner);
  return winners.added_to(store);
}

TEST(Winners, AStoreKeepsThoseOfEachDeviceApart) {
  const std::string store = stored("b", "gemm", {"amd", 70}, stored("a", "gemm", {"intel", 80}));
  EXPECT_EQ(schedule_in(store, "a", "gemm"), "intel");
  EXPECT_EQ(schedule_in(store, "b", "gemm"), "amd");
  EXPECT_EQ(schedule_in(store, "c", "gemm"), "none");
  EXPECT_EQ(schedule_in(store, "a", "gemv"), "none");
}

TEST(Winners, ANewOneTakesThePlaceOfTheStoredOne) {
  const std::string old = stored("a", "gemm", {"intel", 80});
  Winners winners("a");
  winners.keep("gemm", {"amd", 60});
  winners.recall(old);
  EXPECT_EQ(winners.find("gemm").value_or(Winner{}).percent, 60);
  EXPECT_EQ(winners.added_to(old), stored("a", "gemm", {"amd", 60}));
}

TEST(Winners, AFullStoreLosesItsOldest) {
  Winners winners("a");
  for (size_t i = 0; i < Winners::kMostStoredLines; ++i) winners.keep(std::to_string(10'000 + i), {"amd", 60});
  const std::string store = stored("b", "gemm", {"intel", 80}, winners.added_to({}));
  EXPECT_EQ(std::ranges::count(store, '\n'), Winners::kMostStoredLines);
  EXPECT_EQ(schedule_in(store, "a", "10000"), "none");
  EXPECT_EQ(schedule_in(store, "a", "10001"), "amd");
  EXPECT_EQ(schedule_in(store, "b", "gemm"), "intel");
}

TEST(Winners, ALineThatIsCutShortIsIgnored) {
  const std::string store = stored("a", "gemm", {"intel", 80});
  for (size_t size = 0; size < store.size(); ++size) EXPECT_EQ(schedule_in(store.substr(0, size), "a", "gemm"), "none");
}

TEST(Winners, NoiseAroundALineLeavesItWhole) {
  std::mt19937 random(1);
  const std::string line = stored("a", "gemm", {"intel", 80});
  for (int trial = 0; trial < 200; ++trial) {
    std::string noise(random() % 300, ' ');
    for (char& letter : noise) letter = random() % 4 == 0 ? ";\n-9"[random() % 4] : static_cast<char>(random());
    const std::string store = noise + '\n' + line + noise;
    ASSERT_EQ(schedule_in(store, "a", "gemm"), "intel");
    ASSERT_EQ(schedule_in(stored("a", "rows", {"amd", 5}, store), "a", "rows"), "amd");
  }
}

}  // namespace
}  // namespace kiln
