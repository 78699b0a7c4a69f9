#pragma once

#include <wgpu.h>

#include <memory>
#include <string_view>

#include "backend/webgpu/panics.h"

// Owning handles to webgpu.h's objects.
namespace kiln::webgpu {

template <auto Release>
struct Releaser {
  void operator()(auto* object) const {
    release_safely([=] { Release(object); });
  }
};

template <class Pointer, auto Release>
using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, Releaser<Release>>;

/// Releasing alone would keep the memory for as long as any bind group names the buffer.
inline void destroy_and_release(WGPUBuffer buffer) {
  wgpuBufferDestroy(buffer);
  wgpuBufferRelease(buffer);
}

using AdapterHandle = Handle<WGPUAdapter, wgpuAdapterRelease>;
using BufferHandle = Handle<WGPUBuffer, destroy_and_release>;
using CommandsHandle = Handle<WGPUCommandBuffer, wgpuCommandBufferRelease>;
using DeviceHandle = Handle<WGPUDevice, wgpuDeviceRelease>;
using EncoderHandle = Handle<WGPUCommandEncoder, wgpuCommandEncoderRelease>;
using GroupHandle = Handle<WGPUBindGroup, wgpuBindGroupRelease>;
using GroupLayoutHandle = Handle<WGPUBindGroupLayout, wgpuBindGroupLayoutRelease>;
using InstanceHandle = Handle<WGPUInstance, wgpuInstanceRelease>;
using ModuleHandle = Handle<WGPUShaderModule, wgpuShaderModuleRelease>;
using PassHandle = Handle<WGPUComputePassEncoder, wgpuComputePassEncoderRelease>;
using PipelineHandle = Handle<WGPUComputePipeline, wgpuComputePipelineRelease>;
using PipelineLayoutHandle = Handle<WGPUPipelineLayout, wgpuPipelineLayoutRelease>;
using QuerySetHandle = Handle<WGPUQuerySet, wgpuQuerySetRelease>;
using QueueHandle = Handle<WGPUQueue, wgpuQueueRelease>;

inline WGPUStringView to_view(std::string_view text) { return {text.data(), text.size()}; }

inline std::string_view from_view(WGPUStringView view) {
  if (view.data == nullptr) return {};
  return view.length == WGPU_STRLEN ? std::string_view(view.data) : std::string_view(view.data, view.length);
}

}  // namespace kiln::webgpu
