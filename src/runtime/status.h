#pragma once

#include "base/mutex.h"
#include "onnx/trace/tracer.h"

namespace kiln::runtime {

/// The records, not yet seen to be clean, of the runs that a result comes from. Copies share what each finds out.
class Status {
 public:
  /// `check` throws if the record's bytes show a fault.
  void add(onnx::LiveTensor record, std::function<void(const std::byte*)> check);
  void inherit(const Status& other);
  size_t size() const { return records_.size(); }

  /// Has the records come back with whatever else is in `waits`.
  void start_reading(Waits& waits);
  /// Throws for the earliest fault that is known, and forgets the clean records. Nothing it reads may be pending.
  void check();

 private:
  struct Record {
    onnx::LiveTensor snapshot();

    onnx::LiveTensor tensor;
    std::function<void(const std::byte*)> check;
    /// For `tensor`.
    Mutex mutex;
  };

  std::vector<std::shared_ptr<Record>> records_;
  /// Follows the first of records_. Other tasks must not see the bytes before they are in.
  std::vector<onnx::LiveTensor> arriving_;
};

}  // namespace kiln::runtime
