#include "runtime/restoration.h"

#include "compile/compile.h"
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

}  // namespace

bool Restoration::step(exec::Waits& waits) {
  if (!pages_.empty()) return true;
  exec::Context& context = context_of(*session_.device);
  if (loader_) {
    if (loader_->step(waits)) unpack();
  } else if (weight_->is_at_hand()) {
    publish([&](size_t, const plan::Buffer& page) {
      exec::BufferRef buffer = context.buffers->create(*page.bytes.integer());
      weight_->write_to(*buffer, page.data.offset(), page.data.size());
      return buffer;
    });
  } else if (!copy_) {
    fetch(waits);
  } else if (copy_->element.defined()) {
    compile_unpacking();
  } else if (arrays_[0].host) {
    weight_->add_copy(arrays_[0].host);
  } else {
    const exec::BufferRef& whole = copy_->arrays[0].buffer;
    publish([&](size_t page, const plan::Buffer&) { return whole->pieces.empty() ? whole : whole->pieces[page]; });
  }
  return !pages_.empty();
}

void Restoration::fetch(exec::Waits& waits) {
  const exec::BufferPool* const pool = context_of(*session_.device).buffers.get();
  copy_ = weight_->device_copy(pool);
  for (const auto& [dtype, buffer] : copy_->arrays) {
    onnx::LiveTensor& array = arrays_.emplace_back(dtype, onnx::Ints{count_of(dtype, buffer->capacity)});
    if (buffer->pool == pool) {
      set_buffer(array, buffer);
    } else {
      array.host = waits.read(*buffer, buffer->capacity);
    }
  }
}

void Restoration::compile_unpacking() {
  exec::Context& context = context_of(*session_.device);
  graph::Graph graph;
  add_arrays(graph, *copy_);
  for (const plan::Buffer& page : exec::pages_of(weight_, *context.buffers))
    add_range(graph, *copy_, page.data.offset(), page.data.size());
  plan::Plan plan;
  for (const compile::Step& pass : compile::compile(graph, context.target, plan)) {
    while (!pass()) {
    }
  }
  exec::CompiledPlan shaders;
  while (exec::generate_next(context, plan, shaders, session_.cpu_threads)) {
  }
  loader_.emplace(unpacking_.emplace(context, workspace_, std::move(plan)), std::move(shaders));
}

void Restoration::unpack() {
  exec::Context& context = context_of(*session_.device);
  std::vector<exec::BufferRef> inputs;
  inputs.reserve(arrays_.size());
  for (onnx::LiveTensor& array : arrays_) inputs.push_back(upload(context, array));
  const exec::Executable::Run run = unpacking_->encode({}, std::move(inputs));
  context.device->submit(run.dispatches);
  // An output's buffer is the pool's, and has room to spare.
  publish([&](size_t page, const plan::Buffer& planned) {
    exec::BufferRef buffer = context.buffers->create(*planned.bytes.integer());
    context.device->copy(run.outputs[page]->id, buffer->id, buffer->capacity);
    return buffer;
  });
}

void Restoration::publish(FunctionRef<exec::BufferRef(size_t, const plan::Buffer&)> make) {
  for (const plan::Buffer& page : exec::pages_of(weight_, *context_of(*session_.device).buffers)) {
    const exec::ContentsRef& contents = contents_.emplace_back(session_.workspace.weights.before_loading(page));
    const exec::BufferRef known = contents->buffer.lock();
    contents->buffer = pages_.emplace_back(known ? known : make(pages_.size(), page));
  }
  arrays_.clear();
  copy_.reset();
}

HostRestoration::HostRestoration(exec::WeightRef weight, exec::Waits& waits) : weight_(std::move(weight)) {
  if (auto known = weight_->host_copy()) {
    arrays_ = {std::move(known)};
  } else if (weight_->is_at_hand()) {
    Bytes bytes(weight_->size());
    weight_->read(0, bytes);
    arrays_ = {share_bytes(std::move(bytes))};
  } else {
    copy_ = weight_->device_copy(nullptr);
    for (const auto& [dtype, buffer] : copy_->arrays) arrays_.push_back(waits.read(*buffer, buffer->capacity));
  }
}

std::shared_ptr<const std::byte> HostRestoration::take() {
  // Another job may have been quicker, and its copy is the one that the weight knows.
  if (auto known = weight_->host_copy()) return known;
  std::shared_ptr<const std::byte> bytes = arrays_[0];
  if (copy_ && copy_->element.defined()) {
    graph::Graph graph;
    add_arrays(graph, *copy_);
    add_range(graph, *copy_, 0, weight_->size());
    std::vector<const std::byte*> inputs;
    inputs.reserve(arrays_.size());
    for (const auto& array : arrays_) inputs.push_back(array.get());
    bytes = share_bytes(std::move(reference::evaluate(graph, graph.outputs, inputs, {})[0]));
  }
  weight_->add_copy(bytes);
  return bytes;
}

}  // namespace kiln::runtime
