#include "checks/script.h"

#include "runtime/running.h"
#include "runtime/transfer.h"

namespace kiln::runtime {

void Script::repeat(const std::function<bool(int)>& goes_on, const std::function<void(int)>& body, int from) {
  then([=, this] {
    if (!goes_on(from)) return;
    body(from);
    repeat(goes_on, body, from + 1);
  });
}

void Script::finish_job(const std::shared_ptr<Job>& job, const Step& done) {
  then([this, job] { inner_ = job; });
  then(done);
}

void Script::run(const Session& session, const Tensors& inputs, uint32_t seed, const Receiver& done,
                 const OutputChoice& outputs) {
  const auto running =
      std::make_shared<Running>(session, inputs, RunSettings{.outputs = outputs, .draw = Draw{seed, seed}});
  finish_job(running, [running, done] { done(running->take_outputs()); });
}

void Script::read(const Tensors& tensors, const Receiver& done) {
  then([=, this] {
    Tensors copies;
    Status status;
    for (const Tensor& tensor : tensors) {
      status.inherit(status_of(tensor));
      onnx::LiveTensor copy = live_of(tensor);
      read_back(waits, copy);
      copy.storage.reset();
      copies.push_back(Access::make<Tensor>(std::move(copy)));
    }
    status.start_reading(waits);
    then([copies, status, done]() mutable {
      status.check();
      done(copies);
    });
  });
}

void Script::run_and_read(const Session& session, const Tensors& inputs, uint32_t seed, const Receiver& done) {
  run(session, inputs, seed, [this, done](const Tensors& outputs) { read(outputs, done); });
}

void Script::await_gpu(const Device& device) {
  then([this, gpu = context_of(device).device] { waits.add({gpu, gpu->await_work()}); });
}

bool Script::step() {
  agenda_.insert(agenda_.end(), std::make_move_iterator(asked_.rbegin()), std::make_move_iterator(asked_.rend()));
  asked_.clear();
  if (agenda_.empty()) return true;
  const Step next = std::move(agenda_.back());
  agenda_.pop_back();
  next();
  return false;
}

const exec::Waits::Request* Script::awaited() {
  if (inner_) {
    if (const exec::Waits::Request* pending = inner_->advance()) return pending;
    inner_.reset();
  }
  return waits.pending();
}

}  // namespace kiln::runtime
