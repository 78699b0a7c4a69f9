#include "backend/webgpu/compiler.h"

#include <algorithm>

namespace kiln::webgpu {
namespace {

// Naga has subgroups without this directive, and refuses it.
std::string for_naga(std::string_view wgsl) {
  constexpr std::string_view kDirective = "enable subgroups;";
  std::string source(wgsl);
  if (const size_t start = source.find(kDirective); start != std::string::npos) source.erase(start, kDirective.size());
  return source;
}

}  // namespace

Compiler::~Compiler() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

CompiledPipeline Compiler::start(std::string_view wgsl, std::string_view bindings) {
  GroupLayoutHandle group_layout = create_layout(bindings);
  WGPUBindGroupLayout group = group_layout.get();
  const WGPUPipelineLayoutDescriptor descriptor{.bindGroupLayoutCount = 1, .bindGroupLayouts = &group};
  PipelineLayoutHandle layout(connection_.call(wgpuDeviceCreatePipelineLayout, connection_.device(), &descriptor));
  connection_.check("lay out a kernel's bindings");

  const std::lock_guard lock(mutex_);
  const auto ms = std::make_shared<double>();
  queue_.emplace_back([this, ms, source = for_naga(wgsl), layout = std::move(layout)] {
    const auto start = std::chrono::steady_clock::now();
    PipelineHandle pipeline = compile(source, layout.get());
    *ms = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    return pipeline;
  });
  if (threads_.size() < std::clamp(std::thread::hardware_concurrency(), 1U, 16U))
    threads_.emplace_back([this] { work(); });
  wake_.notify_one();
  return {std::move(group_layout), queue_.back().get_future(), ms};
}

GroupLayoutHandle Compiler::create_layout(std::string_view bindings) {
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto add = [&](WGPUBufferBindingType type) {
    entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                       .visibility = WGPUShaderStage_Compute,
                       .buffer = {.type = type}});
  };
  add(WGPUBufferBindingType_Uniform);
  for (const char access : bindings)
    add(access == 'w' ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage);
  const WGPUBindGroupLayoutDescriptor descriptor{.entryCount = entries.size(), .entries = entries.data()};
  return GroupLayoutHandle(connection_.call(wgpuDeviceCreateBindGroupLayout, connection_.device(), &descriptor));
}

PipelineHandle Compiler::compile(const std::string& wgsl, WGPUPipelineLayout layout) {
  const WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL}, .code = to_view(wgsl)};
  const WGPUShaderModuleDescriptor module_descriptor{.nextInChain = &source.chain};
  const ModuleHandle module(connection_.call(wgpuDeviceCreateShaderModule, connection_.device(), &module_descriptor));
  connection_.check("compile a shader");
  const WGPUComputePipelineDescriptor descriptor{.layout = layout,
                                                 .compute = {.module = module.get(), .entryPoint = to_view("main")}};
  PipelineHandle pipeline(connection_.call(wgpuDeviceCreateComputePipeline, connection_.device(), &descriptor));
  connection_.check("compile a pipeline");
  return pipeline;
}

void Compiler::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (closing_) return;
    std::packaged_task<PipelineHandle()> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace kiln::webgpu
