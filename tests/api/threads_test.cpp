// `make test` also runs these under ThreadSanitizer.
#include <future>
#include <random>
#include <thread>

#include "ir/expr/rewrite.h"
#include "support/dynamic_product.h"

// The sanitizer cannot see the locks within wgpu-native, under which that and the driver reuse their memory.
extern "C" const char* __tsan_default_suppressions() { return "race:libwgpu_native\nrace:libvulkan_\n"; }

namespace kiln::testing {
namespace {

/// Loads, compiles, runs, reads and drops a session on another thread, while the caller stands still. Where something
/// that the caller holds keeps it from that, the test fails in place of hanging.
class Bystander {
 public:
  explicit Bystander(SessionOptions options) : options_(std::move(options)) {}

  void finish_a_run() {
    const auto& run = runs_.emplace_back(std::async(std::launch::async, [this] {
      const Session session(source_of(doubling({"n"})), options_);
      EXPECT_EQ(session.run({{"x", floats({2}, {3, 4})}}).at("y").to_doubles(), (Doubles{6, 8}));
    }));
    EXPECT_EQ(run.wait_for(std::chrono::minutes(2)), std::future_status::ready);
  }
  size_t runs() const { return runs_.size(); }

 private:
  SessionOptions options_;
  std::vector<std::future<void>> runs_;
};

class WatchedSource final : public Source {
 public:
  WatchedSource(std::shared_ptr<const Source> inner, std::function<void()> on_read)
      : inner_(std::move(inner)), on_read_(std::move(on_read)) {}
  int64_t size() const override { return inner_->size(); }
  void read(int64_t offset, std::span<std::byte> into) const override {
    on_read_();
    inner_->read(offset, into);
  }

 private:
  std::shared_ptr<const Source> inner_;
  std::function<void()> on_read_;
};

TEST(ThreadsTest, OtherSessionsRunInTheMiddleOfACpuRun) {
  const auto cpu = std::make_shared<CountingDevice>(host::open_cpu());
  const SessionOptions on_cpu{.backend = Backend::Cpu, .device = host::adopt(cpu)};
  const Session session(source_of(doubling({"2"})), on_cpu);
  for (const SessionOptions& other : {on_cpu, {.backend = Backend::Gpu}, {.backend = Backend::Reference}}) {
    Bystander bystander(other);
    cpu->on_submit = [&, caller = std::this_thread::get_id()](std::span<const host::Dispatch>) {
      if (std::this_thread::get_id() == caller) bystander.finish_a_run();
    };
    EXPECT_EQ(session.run({{"x", floats({2}, {1, 2})}}).at("y").to_doubles(), (Doubles{2, 4}));
    EXPECT_EQ(bystander.runs(), 1);
  }
}

TEST(ThreadsTest, OtherSessionsRunInTheMiddleOfALoad) {
  // Large enough to be read from the source as it is uploaded, and not with the graph.
  constexpr int kCount = 1 << 16;
  const Fields graph = float_input("x", {"1"}) + weight("w", DType::Float32, {kCount}, Floats(kCount, 5)) +
                       node("Add", {"x", "w"}, {"y"}) + output("y");
  Bystander bystander({.backend = Backend::Cpu});
  const Session session(std::make_shared<WatchedSource>(source_of(graph), [&] { bystander.finish_a_run(); }),
                        {.backend = Backend::Cpu});
  EXPECT_GT(bystander.runs(), 1);
  EXPECT_EQ(session.run({{"x", floats({1}, {1})}}).at("y").to_doubles(), Doubles(kCount, 6));
}

void on_threads(int count, const std::function<void(std::mt19937& random)>& work) {
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < count; ++seed) {
    threads.emplace_back([&work, seed] {
      std::mt19937 random(seed);
      work(random);
    });
  }
}

void multiply(const Session& session, int64_t rows) {
  EXPECT_EQ(session.run({{"x", dynamic_product::input(rows)}}).at("y").to_doubles(), dynamic_product::expected(rows));
}

TEST(ThreadsTest, SizeClassesCompileBetweenTheRunsOfOtherThreads) {
  const Session session(source_of(dynamic_product::graph()), {.fallbacks = {Backend::Cpu}});
  multiply(session, 2);
  on_threads(2, [&](std::mt19937& random) {
    for (int round = 0; round < 10; ++round) multiply(session, random() % 2 == 0 ? 2 : 64);
    session.wait_until_idle();
  });
  multiply(session, 64);
  EXPECT_EQ(session.report().kernels.at(0).kind, "gemm");
  EXPECT_EQ(session.report().background_compilations, 1);
}

TEST(ThreadsTest, BackgroundWorkNeedsNoCallAndEndsWithItsSession) {
  const SessionOptions options{.device = Device::open()};
  for (const bool waits : {false, true}) {
    const Session session(source_of(dynamic_product::graph()), options);
    for (const int rows : {2, 64}) multiply(session, rows);
    while (waits && session.report().background_compilations == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_EQ(Session(source_of(doubling({"n"})), options).report().memory.held, 0);
}

TEST(ThreadsTest, EqualExpressionsAreOneNodeWhileOtherThreadsMakeAndDropThem) {
  on_threads(4, [](std::mt19937& random) {
    for (int round = 0; round < 3000; ++round) {
      const auto factor = static_cast<int>(2 + random() % 5);
      const Expr formula = var(0, 100) * factor + 1;
      ASSERT_EQ(formula, 1 + factor * var(0, 100));
      ASSERT_EQ(substitute(formula, Exprs{7}).integer(), 7 * factor + 1);
    }
  });
}

/// Appends an entry of a table to each of two rows: a cache that grows in place, and an index that is checked.
Fields appending() {
  return float_input("past", {"2", "n"}) + named_input("i", DType::Int64, {"2", "1"}) +
         weight("table", DType::Float32, {3}, Floats{10, 20, 30}) + node("Gather", {"table", "i"}, {"fresh"}) +
         node("Concat", {"past", "fresh"}, {"present"}, int_attribute("axis", 1)) + output("present");
}

struct History {
  Tensor tensor = floats({2, 2}, {1, 2, 1, 2});
  Doubles row{1, 2};
};

/// Places that threads take copies from and overwrite, so that any of them may hold the last handle.
template <class Item>
class Slots {
 public:
  explicit Slots(std::vector<Item> items) : items_(std::move(items)) {}

  Item get(size_t slot) {
    const std::lock_guard lock(mutex_);
    return items_[slot % items_.size()];
  }
  void put(size_t slot, Item item) {
    const std::lock_guard lock(mutex_);
    std::swap(items_[slot % items_.size()], item);
  }

 private:
  std::mutex mutex_;
  std::vector<Item> items_;
};

TEST(ThreadsTest, SessionsAndTensorsPassBetweenThreadsAndDevices) {
  const std::vector<SessionOptions> kinds{{.backend = Backend::Cpu, .threads = 2},
                                          {.backend = Backend::Cpu, .fallbacks = {Backend::Reference}},
                                          {.backend = Backend::Gpu},
                                          {.backend = Backend::Gpu, .verify = Trial()},
                                          {.backend = Backend::Reference}};
  const auto open = [&](size_t slot) { return Session(source_of(appending()), kinds[slot % kinds.size()]); };
  Slots<Session> sessions({open(0), open(1), open(2), open(3), open(4)});
  Slots<History> histories(std::vector<History>(3));

  on_threads(4, [&](std::mt19937& random) {
    for (int round = 0; round < 100; ++round) {
      const size_t slot = random();
      if (random() % 25 == 0) sessions.put(slot, open(slot));
      const Session session = sessions.get(slot);
      History history = histories.get(random());
      const auto append = [&](int64_t index) {
        const Tensor indices(DType::Int64, {2, 1}, bytes_from(Dims{index, index}));
        return session.run({{"past", history.tensor}, {"i", indices}}).at("present");
      };
      if (random() % 10 == 0) expect_error([&] { append(3).data(); }, "expected indices from -3 to 2, got 3");
      if (random() % 10 == 0) EXPECT_EQ(session.report().inputs.size(), 2);

      const auto index = static_cast<int64_t>(random() % 3);
      history.tensor = append(index);
      history.row.push_back(10.0 * static_cast<double>(index + 1));
      histories.put(random(), history);
      if (random() % 2 == 0) continue;
      const History read = histories.get(random());
      Doubles expected = read.row;
      expected.insert(expected.end(), read.row.begin(), read.row.end());
      ASSERT_EQ(read.tensor.to_doubles(), expected);
    }
  });
}

}  // namespace
}  // namespace kiln::testing
