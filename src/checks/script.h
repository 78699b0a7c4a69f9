#pragma once

#include <functional>

#include "runtime/job.h"
#include "runtime/state.h"

namespace kiln::runtime {

using Tensors = std::vector<Tensor>;

/// A job that is made of runs and reads. Each call below asks for something, and says what to do once it is done.
/// What a step asks for happens in order, and before whatever earlier steps have asked for.
class Script : public Job {
 public:
  using Step = std::function<void()>;
  using Receiver = std::function<void(const Tensors&)>;

  void then(Step step) { asked_.push_back(std::move(step)); }
  /// Calls `body` for 0, 1... while `goes_on` says so.
  void repeat(const std::function<bool(int)>& goes_on, const std::function<void(int)>& body, int from = 0);
  void finish_job(const std::shared_ptr<Job>& job, const Step& done);
  /// The outputs may still be on their way.
  void run(const Session& session, const Tensors& inputs, uint32_t seed, const Receiver& done,
           const std::vector<int>& outputs = {});
  /// Gives copies on the host alone, and leaves the tensors as they are.
  void read(const Tensors& tensors, const Receiver& done);
  void run_and_read(const Session& session, const Tensors& inputs, uint32_t seed, const Receiver& done);
  void await_gpu(const Device& device);

 private:
  bool step() final;
  const exec::Waits::Request* awaited() final;

  std::vector<Step> asked_;
  /// The next comes last.
  std::vector<Step> agenda_;
  std::shared_ptr<Job> inner_;
};

}  // namespace kiln::runtime
