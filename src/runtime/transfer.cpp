#include "runtime/transfer.h"

#include <algorithm>

#include "exec/buffer_io.h"
#include "exec/kv_cache.h"

namespace kiln::runtime {

int64_t element_count(const onnx::LiveTensor& tensor) {
  uint64_t count = 1;  // unsigned, since the sizes before a zero may multiply to anything
  for (const int64_t size : tensor.dims) count *= static_cast<uint64_t>(size);
  return static_cast<int64_t>(count);
}

int64_t byte_size(const onnx::LiveTensor& tensor) { return kiln::byte_size(tensor.dtype, element_count(tensor)); }

exec::BufferRef buffer_of(const onnx::LiveTensor& tensor) {
  return std::static_pointer_cast<const exec::Buffer>(tensor.storage);
}

bool is_on_gpu(const onnx::LiveTensor& tensor) {
  return tensor.storage && !buffer_of(tensor)->pool->device()->info().is_cpu;
}

void set_buffer(onnx::LiveTensor& tensor, const exec::BufferRef& buffer) {
  tensor.storage = std::const_pointer_cast<exec::Buffer>(buffer);
}

std::shared_ptr<const std::byte> share_bytes(Bytes bytes) {
  bytes.reserve(1);
  const auto owner = std::make_shared<const Bytes>(std::move(bytes));
  return {owner, owner->data()};
}

exec::BufferRef upload(exec::Context& context, onnx::LiveTensor& tensor) {
  if (tensor.storage) return buffer_of(tensor);
  const int64_t size = byte_size(tensor);
  exec::BufferRef buffer = context.buffers->acquire(exec::padded_size(size));
  for (int64_t done = 0; done < size;) {
    const exec::Buffer& piece = *exec::locate(*buffer, done).first;
    const int64_t count = std::min(piece.capacity, size - done);
    context.device->write(piece.id, {tensor.host.get() + done, static_cast<size_t>(count)});
    done += count;
  }
  set_buffer(tensor, buffer);
  return buffer;
}

void take_ownership(onnx::LiveTensor& tensor) {
  const exec::BufferRef buffer = buffer_of(tensor);
  if (buffer && buffer->foreign) set_buffer(tensor, buffer->pool->copy(*buffer, exec::padded_size(byte_size(tensor))));
}

void read_back(Waits& waits, onnx::LiveTensor& tensor) {
  if (tensor.host) return;
  tensor.host =
      tensor.storage ? exec::start_read(*exec::dense(buffer_of(tensor)), byte_size(tensor), waits) : share_bytes({});
}

}  // namespace kiln::runtime
