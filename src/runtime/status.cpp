#include "runtime/status.h"

#include <algorithm>

#include "runtime/transfer.h"

namespace kiln::runtime {

onnx::LiveTensor Status::Record::snapshot() {
  const std::lock_guard lock(mutex);
  return tensor;
}

void Status::add(onnx::LiveTensor record, std::function<void(const std::byte*)> check) {
  records_.push_back(std::make_shared<Record>(std::move(record), std::move(check)));
}

void Status::inherit(const Status& other) {
  for (const std::shared_ptr<Record>& record : other.records_) {
    if (std::ranges::find(records_, record) == records_.end()) records_.push_back(record);
  }
}

void Status::start_reading(Waits& waits) {
  while (arriving_.size() < records_.size())
    read_back(waits, arriving_.emplace_back(records_[arriving_.size()]->snapshot()));
}

void Status::check() {
  for (size_t i = 0; i < arriving_.size(); ++i) {
    const std::lock_guard lock(records_[i]->mutex);
    records_[i]->tensor = {.host = arriving_[i].host};
  }
  arriving_.clear();
  for (auto record = records_.begin(); record != records_.end();) {
    const std::shared_ptr<const std::byte> bytes = (*record)->snapshot().host;
    if (bytes) (*record)->check(bytes.get());
    record = bytes ? records_.erase(record) : record + 1;
  }
}

}  // namespace kiln::runtime
