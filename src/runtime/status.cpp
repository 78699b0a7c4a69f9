#include "runtime/status.h"

#include <algorithm>

#include "runtime/transfer.h"

namespace kiln::runtime {

void Status::add(onnx::LiveTensor record, std::function<void(const std::byte*)> check) {
  records_.push_back(std::make_shared<Record>(std::move(record), std::move(check)));
}

void Status::inherit(const Status& other) {
  for (const std::shared_ptr<Record>& record : other.records_) {
    if (std::ranges::find(records_, record) == records_.end()) records_.push_back(record);
  }
}

void Status::start_reading(Waits& waits) {
  while (arriving_.size() < records_.size()) {
    const onnx::LiveTensor& record = records_[arriving_.size()]->tensor;
    read_back(waits, arriving_.emplace_back(record));
  }
}

void Status::check() {
  for (size_t i = 0; i < arriving_.size(); ++i) records_[i]->tensor = {.host = arriving_[i].host};
  arriving_.clear();
  for (const std::shared_ptr<Record>& record : records_) {
    if (record->tensor.host) record->check(record->tensor.host.get());
  }
  std::erase_if(records_, [](const std::shared_ptr<Record>& record) { return record->tensor.host != nullptr; });
}

}  // namespace kiln::runtime
