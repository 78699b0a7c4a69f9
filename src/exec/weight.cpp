#include "exec/weight.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::exec {

WeightRef Weight::of(const Blob& data) {
  const auto* weight = dynamic_cast<const Weight*>(data.source());
  return weight ? weight->shared_from_this() : nullptr;
}

void Weight::read(int64_t offset, std::span<std::byte> into) const {
  if (const auto bytes = host_copy()) {
    std::copy_n(bytes.get() + offset, into.size(), into.data());
  } else if (file_.source()) {
    file_.source()->read(file_.offset() + offset, into);
  } else if (file_.size() > 0) {
    std::copy_n(file_.read()->data() + offset, into.size(), into.data());
  } else {
    throw WeightNeeded(shared_from_this());
  }
}

void Weight::write_to(const Buffer& buffer, int64_t offset, int64_t size) const {
  host::Device& device = *buffer.pool->device();
  const auto bytes = host_copy();
  if (!bytes && file_.source()) return device.write(buffer.id, *file_.source(), file_.offset() + offset, size);
  device.write(buffer.id, {(bytes ? bytes.get() : file_.read()->data()) + offset, static_cast<size_t>(size)});
}

std::shared_ptr<const DeviceCopy> Weight::device_copy(const BufferPool* pool) const {
  std::shared_ptr<const DeviceCopy> best;
  for (const auto& known : device_copies_) {
    const auto copy = known.lock();
    if (copy && (!best || (copy->pool() == pool && best->pool() != pool))) best = copy;
  }
  if (!best) bug("no session holds a weight that is needed");
  return best;
}

void Weight::add_copy(const std::shared_ptr<const DeviceCopy>& copy) const {
  std::erase_if(device_copies_, [](const auto& known) { return known.expired(); });
  device_copies_.push_back(copy);
}

}  // namespace kiln::exec
