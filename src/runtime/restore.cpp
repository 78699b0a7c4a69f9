#include "runtime/restore.h"

#include "compile/compile.h"
#include "exec/buffer_io.h"
#include "ir/expr/rewrite.h"
#include "reference/reference.h"
#include "runtime/transfer.h"

namespace kiln::runtime {
namespace {

int64_t count_of(DType dtype, int64_t bytes) { return bytes * 8 / bits_of(dtype); }

void add_arrays(graph::Graph& graph, const exec::DeviceCopy& copy) {
  graph.begin_origin({"Weight", "unpacked"});
  for (const auto& [dtype, buffer] : copy.arrays) graph.input(dtype, {count_of(dtype, buffer->capacity)});
}

void add_range(graph::Graph& graph, const exec::DeviceCopy& copy, int64_t offset, int64_t size) {
  const auto element = [&](const graph::Index& at) {
    return substitute(copy.element, Exprs{at[0] + count_of(copy.dtype, offset)});
  };
  graph.outputs.push_back(graph.map(copy.dtype, {count_of(copy.dtype, size)}, element).id());
}

using PageMaker = FunctionRef<exec::BufferRef(size_t page, const plan::Buffer& planned)>;

/// Enters the weight's pages in the session's store, and makes those that it lacks.
exec::WeightPages publish(Session::State& session, const exec::WeightRef& weight, PageMaker make) {
  exec::WeightPages pages;
  for (const plan::Buffer& page : exec::pages_of(weight, *context_of(*session.device).buffers)) {
    const exec::ContentsRef& contents = pages.contents.emplace_back(session.workspace.weights.before_loading(page));
    const exec::BufferRef known = contents->buffer.lock();
    contents->buffer = pages.buffers.emplace_back(known ? known : make(pages.buffers.size(), page));
  }
  return pages;
}

/// The copy's arrays: as buffers where they are in `pool`, and else on their way to the host.
std::vector<onnx::LiveTensor> fetch(const exec::DeviceCopy& copy, const exec::BufferPool* pool, Waits& waits) {
  std::vector<onnx::LiveTensor> arrays;
  for (const auto& [dtype, buffer] : copy.arrays) {
    onnx::LiveTensor& array = arrays.emplace_back(dtype, onnx::Ints{count_of(dtype, buffer->capacity)});
    if (buffer->pool == pool) {
      set_buffer(array, buffer);
    } else {
      array.host = exec::start_read(*buffer, buffer->capacity, waits);
    }
  }
  return arrays;
}

exec::WeightPages unpack(Session::State& session, const exec::WeightRef& weight, exec::Executable& unpacking,
                         std::vector<onnx::LiveTensor>& arrays) {
  exec::Context& context = context_of(*session.device);
  std::vector<exec::BufferRef> inputs;
  inputs.reserve(arrays.size());
  for (onnx::LiveTensor& array : arrays) inputs.push_back(upload(context, array));
  const exec::Executable::Run run = unpacking.encode({}, std::move(inputs));
  context.device->submit(run.dispatches);
  // An output's buffer is the pool's, and has room to spare.
  return publish(session, weight, [&](size_t page, const plan::Buffer& planned) {
    exec::BufferRef buffer = context.buffers->create(*planned.bytes.integer());
    context.device->copy(run.outputs[page]->id, buffer->id, buffer->capacity);
    return buffer;
  });
}

std::shared_ptr<const std::byte> unpack_on_host(const exec::DeviceCopy& copy, int64_t size,
                                                const std::vector<onnx::LiveTensor>& arrays) {
  if (!copy.element.defined()) return arrays[0].host;
  graph::Graph graph;
  add_arrays(graph, copy);
  add_range(graph, copy, 0, size);
  std::vector<const std::byte*> inputs;
  inputs.reserve(arrays.size());
  for (const onnx::LiveTensor& array : arrays) inputs.push_back(array.host.get());
  return share_bytes(std::move(reference::evaluate(graph, graph.outputs, inputs, {})[0]));
}

}  // namespace

Task<exec::WeightPages> restore_on_device(Session::State& session, exec::WeightRef weight) {
  exec::Context& context = context_of(*session.device);
  std::vector<onnx::LiveTensor> arrays;
  if (!weight->is_at_hand()) {
    const std::shared_ptr<const exec::DeviceCopy> copy = weight->device_copy(context.buffers.get());
    Waits waits;
    arrays = fetch(*copy, context.buffers.get(), waits);
    co_await waits;
    if (copy->element.defined()) {
      graph::Graph graph;
      add_arrays(graph, *copy);
      for (const plan::Buffer& page : exec::pages_of(weight, *context.buffers))
        add_range(graph, *copy, page.data.offset(), page.data.size());
      plan::Plan plan = co_await compile::compile(graph, context.target);
      exec::CompiledPlan code = co_await exec::generate(context, plan, session.cpu_threads);
      exec::Workspace workspace;
      exec::Executable unpacking(context, workspace, std::move(plan));
      co_await exec::load(unpacking, std::move(code));
      co_return unpack(session, weight, unpacking, arrays);
    }
    // Another task may have been quicker, and its copy is the one that the weight knows.
    if (arrays[0].host && !weight->is_at_hand()) weight->add_copy(arrays[0].host);
  }
  co_return publish(session, weight, [&](size_t page, const plan::Buffer& planned) {
    if (!weight->is_at_hand()) {
      const exec::BufferRef whole = buffer_of(arrays[0]);
      return whole->pieces.empty() ? whole : whole->pieces[page];
    }
    const exec::BufferRef buffer = context.buffers->create(*planned.bytes.integer());
    weight->write_to(*buffer, planned.data.offset(), planned.data.size());
    return buffer;
  });
}

Task<std::shared_ptr<const std::byte>> restore_on_host(exec::WeightRef weight) {
  std::shared_ptr<const std::byte> bytes = weight->host_copy();
  if (!weight->is_at_hand()) {
    const std::shared_ptr<const exec::DeviceCopy> copy = weight->device_copy(nullptr);
    Waits waits;
    const std::vector<onnx::LiveTensor> arrays = fetch(*copy, nullptr, waits);
    co_await waits;
    // Another task may have been quicker, and its copy is the one that the weight knows.
    bytes = weight->host_copy();
    if (!bytes) bytes = unpack_on_host(*copy, weight->size(), arrays);
  } else if (!bytes) {
    Bytes read(weight->size());
    weight->read(0, read);
    bytes = share_bytes(std::move(read));
  }
  weight->add_copy(bytes);
  co_return bytes;
}

}  // namespace kiln::runtime
