#pragma once

#include <deque>

#include "runtime/job.h"
#include "runtime/restoration.h"

// How a session comes to own its weights. A second session that is made of the first one's program borrows them as
// its runs need them, so the first must live until the second has taken them all.
namespace kiln::runtime {

/// Loads the model with its data behind exec::Weights. Their files stay open until host::close_files.
onnx::Program load_program(onnx::ModelProto model, const onnx::LoadOptions& options);

/// Gives a session a copy of each weight that it has none of. What the host is to keep of an open file waits for
/// host::close_files, since it may not have arrived yet.
class WeightTaker {
 public:
  explicit WeightTaker(Session::State& session);

  /// As exec::Loader::step.
  bool step(exec::Waits& waits);

 private:
  bool take_next(exec::Waits& waits);

  Session::State& session_;
  std::vector<exec::WeightRef> weights_;
  size_t taken_ = 0;
  std::optional<Restoration> to_device_;
  std::optional<HostRestoration> to_host_;
  std::vector<exec::BufferRef> unwritten_;
};

/// A WeightTaker as a job.
class Owning final : public Job {
 public:
  explicit Owning(Session session) : session_(std::move(session)), taker_(Access::state(session_)) {}

 private:
  bool step() override { return taker_.step(waits); }

  Session session_;
  WeightTaker taker_;
};

/// Answers the exec::WeightNeeded of one run. The session keeps such a weight on the host from then on. Since the run
/// must repeat work after each, others are fetched with it on the chance, twice as many each time.
class WeightFetcher {
 public:
  explicit WeightFetcher(Session::State& session) : session_(session) {}

  void request(const exec::WeightRef& weight);
  bool is_busy() const { return !wanted_.empty(); }
  /// Nothing may be pending in `waits`.
  void step(exec::Waits& waits);

 private:
  Session::State& session_;
  /// The one that is needed comes last.
  std::deque<exec::WeightRef> wanted_;
  std::optional<HostRestoration> fetching_;
  std::vector<std::shared_ptr<const std::byte>> spare_;
};

}  // namespace kiln::runtime
