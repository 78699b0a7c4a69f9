#include "backend/webgpu/submit_counter.h"

#include "backend/webgpu/connection.h"

namespace kiln::webgpu {
namespace {

constexpr std::string_view kCountSubmit =
#include "wgsl/count_submit.inc"
    ;

}  // namespace

SubmitCounter::SubmitCounter(Connection& connection)
    : buffer_(connection.create_buffer(4, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc)) {
  const WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL}, .code = to_view(kCountSubmit)};
  const WGPUShaderModuleDescriptor shader{.nextInChain = &source.chain};
  const ModuleHandle module(connection.call(wgpuDeviceCreateShaderModule, connection.device(), &shader));
  const WGPUComputePipelineDescriptor pipeline{.compute = {.module = module.get(), .entryPoint = to_view("main")}};
  pipeline_.reset(connection.call(wgpuDeviceCreateComputePipeline, connection.device(), &pipeline));
  connection.check("compile a shader");
  const GroupLayoutHandle layout(connection.call(wgpuComputePipelineGetBindGroupLayout, pipeline_.get(), 0));
  const WGPUBindGroupEntry entry{.buffer = buffer(), .size = 4};
  const WGPUBindGroupDescriptor group{.layout = layout.get(), .entryCount = 1, .entries = &entry};
  group_.reset(connection.call(wgpuDeviceCreateBindGroup, connection.device(), &group));
  connection.check("bind a kernel's buffers");
}

void SubmitCounter::count(WGPUComputePassEncoder pass) const {
  wgpuComputePassEncoderSetPipeline(pass, pipeline_.get());
  wgpuComputePassEncoderSetBindGroup(pass, 0, group_.get(), 0, nullptr);
  wgpuComputePassEncoderDispatchWorkgroups(pass, 1, 1, 1);
}

}  // namespace kiln::webgpu
