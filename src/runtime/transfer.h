#pragma once

#include "exec/context.h"
#include "onnx/trace/tracer.h"

// Moving tensors between the host and the GPU.
namespace kiln::runtime {

int64_t element_count(const onnx::LiveTensor& tensor);
int64_t byte_size(const onnx::LiveTensor& tensor);

/// Null where the tensor is only on the host.
exec::BufferRef buffer_of(const onnx::LiveTensor& tensor);
/// As opposed to the host, or a buffer of the CPU back end.
bool is_on_gpu(const onnx::LiveTensor& tensor);
void set_buffer(onnx::LiveTensor& tensor, const exec::BufferRef& buffer);
/// The result is never null.
std::shared_ptr<const std::byte> share_bytes(Bytes bytes);

/// Puts the tensor on the GPU, unless it is there.
exec::BufferRef upload(exec::Context& context, onnx::LiveTensor& tensor);
/// Copies a buffer that is the host's, which may change or destroy it.
void take_ownership(onnx::LiveTensor& tensor);
/// Starts filling tensor.host, unless it has one.
void read_back(Waits& waits, onnx::LiveTensor& tensor);

}  // namespace kiln::runtime
