// node compile.js [SHADER...]: describes the adapter, and compiles shaders for it through Dawn, as Chromium would.
import { readFileSync, writeSync } from "node:fs";
import { create } from "webgpu";

const gpu = create(["backend=vulkan"]);
const adapter = await gpu.requestAdapter();
const { info, limits } = adapter;
const raised = ["maxStorageBuffersPerShaderStage", "maxComputeWorkgroupStorageSize"];
const features = ["shader-f16", "subgroups"].filter((name) => adapter.features.has(name));
const device = await adapter.requestDevice({
  requiredFeatures: features,
  requiredLimits: Object.fromEntries(raised.map((name) => [name, limits[name]])),
});
const described = {
  adapter: `${info.vendor} ${info.architecture} ${info.device}`,
  max_binding_bytes: limits.maxStorageBufferBindingSize,
  max_buffer_bytes: limits.maxBufferSize,
  max_bindings: limits.maxStorageBuffersPerShaderStage,
  max_workgroup_bytes: limits.maxComputeWorkgroupStorageSize,
  features: [...features, ...gpu.wgslLanguageFeatures],
};
// Unbuffered, so that the layer's lines fall between these.
writeSync(1, `adapter ${JSON.stringify(described)}\n`);
for (const path of process.argv.slice(2)) {
  writeSync(1, `shader ${path}\n`);
  const module = device.createShaderModule({ code: readFileSync(path, "utf8") });
  await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
}
// Closing a stand-in device would wait for ever.
process.reallyExit(0);
