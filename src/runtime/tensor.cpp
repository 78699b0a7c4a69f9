#include "base/error.h"
#include "exec/kv_cache.h"
#include "kiln/host.h"
#include "runtime/memory_source.h"
#include "runtime/state.h"
#include "runtime/transfer.h"

namespace kiln {
namespace {

using runtime::Access;

/// A tensor without data, of a shape that is checked.
onnx::LiveTensor shaped(DType dtype, std::vector<int64_t> shape) {
  require(std::ssize(shape) <= onnx::kMaxRank, "tensor: expected at most ", onnx::kMaxRank, " axes, got ",
          shape.size());
  double count = 1;
  for (const int64_t size : shape) {
    require(size >= 0 && size <= INT32_MAX, "tensor: expected sizes from 0 to ", INT32_MAX, ", got the shape ", shape);
    count *= static_cast<double>(size);
  }
  require(count <= static_cast<double>(onnx::kMaxElements), "tensor: the shape ", shape, " has more than ",
          onnx::kMaxElements, " elements");
  return {.dtype = dtype, .dims = std::move(shape)};
}

/// The same for one whose elements are given as bytes.
onnx::LiveTensor described(DType dtype, std::vector<int64_t> shape) {
  require(dtype_from_onnx(static_cast<int>(dtype)).has_value(), "tensor: ", static_cast<int>(dtype),
          " is no element type");
  require(dtype != DType::String, "tensor: expected strings, got bytes");
  return shaped(dtype, std::move(shape));
}

void check_length(const onnx::LiveTensor& tensor, bool fits, int64_t length) {
  require(fits, "tensor: ", tensor.dtype, tensor.dims, " takes ", runtime::byte_size(tensor), " bytes, got ", length);
}

}  // namespace

// Into a copy, since other threads must not see the bytes before they are in.
Task<> runtime::read(const Tensor& tensor) {
  runtime::Status status = runtime::status_of(tensor);
  onnx::LiveTensor copy = runtime::live_of(tensor);
  Waits waits;
  status.start_reading(waits);
  runtime::read_back(waits, copy);
  co_await waits;
  status.check();
  Tensor::State& state = Access::state(tensor);
  const std::lock_guard lock(state.mutex);
  state.status = {};
  if (!state.live.host) state.live.host = copy.host;
}

onnx::LiveTensor runtime::live_of(const Tensor& tensor) {
  const std::lock_guard lock(Access::state(tensor).mutex);
  return Access::state(tensor).live;
}

runtime::Status runtime::status_of(const Tensor& tensor) {
  const std::lock_guard lock(Access::state(tensor).mutex);
  return Access::state(tensor).status;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::vector<std::byte> data)
    : state_(std::make_shared<State>(described(dtype, std::move(shape)))) {
  check_length(state_->live, std::ssize(data) == byte_size(), std::ssize(data));
  state_->live.host = runtime::share_bytes(std::move(data));
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::span<const std::byte> data)
    : Tensor(dtype, std::move(shape), Bytes(data.begin(), data.end())) {}

Tensor Tensor::from_strings(std::vector<int64_t> shape, std::vector<std::string> strings) {
  onnx::LiveTensor tensor = shaped(DType::String, std::move(shape));
  require(runtime::element_count(tensor) == std::ssize(strings), "tensor: string", tensor.dims, " takes ",
          runtime::element_count(tensor), " strings, got ", strings.size());
  tensor.host = runtime::share_bytes(Bytes(runtime::byte_size(tensor)));
  tensor.strings = std::make_shared<std::vector<std::string>>(std::move(strings));
  return Access::make<Tensor>(std::move(tensor));
}

Tensor Tensor::from_proto(std::span<const std::byte> proto) {
  onnx::Vocabulary vocabulary;
  const onnx::TensorData tensor =
      onnx::read_tensor(std::make_shared<runtime::MemorySource>(Bytes(proto.begin(), proto.end())), vocabulary);
  const auto data = tensor.data.read();
  if (tensor.dtype != DType::String) return {tensor.dtype, tensor.dims, *data};
  std::vector<std::string> strings(data->size() * 8 / bits_of(tensor.dtype));
  for (int64_t i = 0; i < std::ssize(strings); ++i)
    strings[i] = vocabulary[read_element(tensor.dtype, data->data(), i).integer];
  return from_strings(tensor.dims, std::move(strings));
}

DType Tensor::dtype() const { return state_->live.dtype; }
const std::vector<int64_t>& Tensor::shape() const { return state_->live.dims; }
int64_t Tensor::byte_size() const { return runtime::byte_size(state_->live); }

bool Tensor::on_gpu() const {
  const std::lock_guard lock(state_->mutex);
  return runtime::is_on_gpu(state_->live);
}

std::span<const std::byte> Tensor::data() const {
  runtime::read(*this).get();
  return {state_->live.host.get(), static_cast<size_t>(byte_size())};
}

std::vector<double> Tensor::to_doubles() const {
  const std::byte* bytes = data().data();
  std::vector<double> values(static_cast<size_t>(runtime::element_count(state_->live)));
  for (size_t i = 0; i < values.size(); ++i) {
    const Scalar element = read_element(dtype(), bytes, static_cast<int64_t>(i));
    if (is_float(dtype())) {
      values[i] = element.real;
    } else if (dtype() == DType::Uint64) {
      values[i] = static_cast<double>(static_cast<uint64_t>(element.integer));
    } else {
      values[i] = static_cast<double>(element.integer);
    }
  }
  return values;
}

const std::vector<std::string>& Tensor::strings() const {
  require(dtype() == DType::String, "expected a tensor of strings, got ", dtype(), shape());
  return *state_->live.strings;
}

const std::byte* host::data_of(const Tensor& tensor) {
  const std::lock_guard lock(Access::state(tensor).mutex);
  return Access::state(tensor).live.host.get();
}

Tensor host::allocate(const kiln::Device& device, DType dtype, std::vector<int64_t> shape) {
  exec::Context& context = runtime::context_of(device);
  onnx::LiveTensor tensor = described(dtype, std::move(shape));
  const int64_t size = exec::padded_size(runtime::byte_size(tensor));
  runtime::set_buffer(tensor, context.buffers->acquire(size));
  return Access::make<Tensor>(std::move(tensor));
}

Tensor host::wrap(const kiln::Device& device, BufferId buffer, int64_t capacity, DType dtype,
                  std::vector<int64_t> shape) {
  onnx::LiveTensor tensor = described(dtype, std::move(shape));
  check_length(tensor, capacity >= round_up(runtime::byte_size(tensor), 4), capacity);
  runtime::set_buffer(tensor, runtime::context_of(device).buffers->wrap(buffer, capacity));
  return Access::make<Tensor>(std::move(tensor));
}

host::BufferId host::buffer_of(const kiln::Device& device, const Tensor& tensor, int piece) {
  exec::Context& context = runtime::context_of(device);
  const std::lock_guard lock(Access::state(tensor).mutex);
  onnx::LiveTensor& live = Access::state(tensor).live;
  const exec::BufferRef buffer = exec::dense(runtime::upload(context, live));
  require(buffer->pool == context.buffers.get(), "the tensor is on another device");
  runtime::set_buffer(live, buffer);
  return buffer->pieces.empty() ? buffer->id : buffer->pieces.at(piece)->id;
}

}  // namespace kiln
