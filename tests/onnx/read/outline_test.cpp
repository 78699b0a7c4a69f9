#include "kiln/outline.h"

#include <algorithm>
#include <random>

#include "onnx/read/model.h"
#include "support/model_writer.h"

namespace kiln::testing {
namespace {

/// A file of which only the ranges that were asked for have arrived.
class ArrivingSource final : public Source {
 public:
  explicit ArrivingSource(Bytes bytes) : bytes(std::move(bytes)), arrived(this->bytes.size()) {}

  int64_t size() const override { return knows_size ? std::ssize(bytes) : int64_t{1} << 53; }
  void read(int64_t offset, std::span<std::byte> into) const override {
    for (std::byte& byte : into) {
      ASSERT_TRUE(offset >= std::ssize(bytes) || arrived[offset]) << "byte " << offset;
      byte = offset < std::ssize(bytes) ? bytes[offset] : std::byte{};
      ++offset;
    }
  }

  Bytes bytes;
  std::vector<bool> arrived;
  bool knows_size = false;
};

std::vector<host::WeightRange> fetch_outline(const std::shared_ptr<ArrivingSource>& file) {
  std::vector<host::WeightRange> weights;
  for (const auto take_step = host::start_outline(file);;) {
    const host::OutlineStep step = take_step();
    weights.insert(weights.end(), step.weights.begin(), step.weights.end());
    if (step.size == 0) return weights;
    const int64_t end = std::min(step.offset + step.size, std::ssize(file->bytes));
    for (int64_t i = step.offset; i < end; ++i) file->arrived[i] = true;
  }
}

Fields filled(uint8_t value, int64_t size) { return weight("w", DType::Uint8, {size}, std::vector(size, value)); }

Fields external(const std::vector<std::pair<std::string, std::string>>& entries) {
  Fields tensor = int_field(14, 1);
  for (const auto& [key, value] : entries) tensor += field(13, field(1, key) + field(2, value));
  return field(5, tensor);
}

TEST(Outline, IsAllThatTheReaderNeedsAndLeavesOutTheWeights) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 5; ++trial) {
    Fields graph;
    std::vector<int64_t> sizes;
    for (uint8_t i = 0; i < 6; ++i) {
      const Fields tensor = filled(i, sizes.emplace_back(50'000 + random() % 50'000));
      const Fields name = field(3, std::string(random() % 20'000, 'n'));
      // As an initialiser, as a node's attribute, and in a subgraph.
      graph += i % 3 == 0 ? tensor
                          : node("Op", {}, {}, name + (i % 3 == 1 ? field(5, tensor) : graph_attribute("g", tensor)));
    }
    const auto file = std::make_shared<ArrivingSource>(model_of(graph));
    const std::vector<host::WeightRange> weights = fetch_outline(file);
    ASSERT_EQ(weights.size(), sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto start = file->bytes.begin() + weights[i].offset;
      EXPECT_EQ(weights[i].size, sizes[i]);
      EXPECT_EQ(std::count(start, start + sizes[i], static_cast<std::byte>(i)), sizes[i]);
      EXPECT_FALSE(file->arrived[weights[i].offset + 20'000]);
    }
    file->knows_size = true;
    EXPECT_EQ(onnx::read_model(file).graph.nodes.size(), 4);
  }
}

TEST(Outline, NamesExternalData) {
  const Fields graph = external({{"location", "a"}, {"offset", "8"}, {"length", "4"}}) + external({{"length", "4"}}) +
                       external({{"location", "b"}}) + external({{"location", "c"}, {"offset", "8x"}});
  std::string found;
  for (const auto& [location, offset, size] : fetch_outline(std::make_shared<ArrivingSource>(model_of(graph))))
    found += location + ' ' + std::to_string(offset) + ' ' + std::to_string(size) + ';';
  EXPECT_EQ(found, "a 8 4;b 0 -1;c -1 -1;");
}

TEST(Outline, EndsOnAnyDamagedFileAndReadsOnlyWhatItAskedFor) {
  const Bytes whole = model_of(node("If", {"c"}, {"y"}, graph_attribute("g", external({{"location", "a"}}))) +
                               filled(1, 30'000) + filled(2, 8));
  std::mt19937 random(0);
  for (int trial = 0; trial < 100; ++trial) {
    Bytes bytes = whole;
    bytes[random() % 80] = static_cast<std::byte>(random());
    if (trial % 2 == 0) bytes.resize(random() % bytes.size());
    for (const host::WeightRange& range : fetch_outline(std::make_shared<ArrivingSource>(bytes)))
      EXPECT_TRUE(!range.location.empty() || (range.offset > 0 && range.size >= 0));
  }
}

}  // namespace
}  // namespace kiln::testing
