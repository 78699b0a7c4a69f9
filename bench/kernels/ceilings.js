// What WebGPU itself allows on this adapter: round trips, transfers, and small hand-written kernels.
import { median } from "../pages/common.js";

const range = (n, line) => Array.from({ length: n }, (_, i) => line(i)).join("\n");
const N = 2048;

// 128x128 tile per workgroup, 8x8 outputs per thread, 16 KiB of workgroup memory.
const gemm = (t) => `${t === "f16" ? "enable f16;" : ""}
@group(0) @binding(0) var<storage> a: array<vec4<${t}>>;
@group(0) @binding(1) var<storage> b: array<vec4<${t}>>;
@group(0) @binding(2) var<storage, read_write> c: array<vec4<f32>>;
var<workgroup> ta: array<vec4<${t}>, 512>;
var<workgroup> tb: array<vec4<${t}>, 512>;
@compute @workgroup_size(256) fn main(@builtin(workgroup_id) g: vec3u, @builtin(local_invocation_index) l: u32) {
  let x = l % 16; let y = l / 16;
  ${range(16, (i) => `var s${i} = vec4<f32>();`)}
  for (var k = 0u; k < ${N / 4}; k += 4) {
    ${range(
      2,
      (i) => `{ let i = l + ${256 * i}; ta[i] = a[(g.y * 128 + i / 4) * ${N / 4} + k + i % 4];
      tb[i] = b[(k * 4 + i / 32) * ${N / 4} + g.x * 32 + i % 32]; }`,
    )}
    workgroupBarrier();
    ${range(
      4,
      (q) => `{ ${range(8, (j) => `let b${j} = vec4f(tb[${(q * 4 + (j >> 1)) * 32 + (j & 1) * 16} + x]);`)}
      ${range(
        8,
        (r) => `let a${r} = vec4f(ta[(y + ${16 * r}) * 4 + ${q}]);
        ${range(8, (j) => `s${2 * r + (j & 1)} = fma(vec4f(a${r}[${j >> 1}]), b${j}, s${2 * r + (j & 1)});`)}`,
      )} }`,
    )}
    workgroupBarrier();
  }
  ${range(16, (i) => `c[(g.y * 128 + y + ${16 * (i >> 1)}) * ${N / 4} + g.x * 32 + x + ${16 * (i & 1)}] = s${i};`)}
}`;

// Each of four subgroups owns 4x4 matrix fragments and loads them straight from storage.
const matrixGemm = (m, size) => `enable f16; enable subgroups; enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
@group(0) @binding(0) var<storage> a: array<f16>;
@group(0) @binding(1) var<storage> b: array<f16>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@compute @workgroup_size(${4 * size}) fn main(@builtin(workgroup_id) g: vec3u, @builtin(subgroup_id) s: u32) {
  let row = (g.y * 2 + s / 2) * ${4 * m}; let col = (g.x * 2 + s % 2) * ${4 * m};
  ${range(16, (i) => `var s${i} = subgroup_matrix_result<f32, ${m}, ${m}>();`)}
  for (var k = 0u; k < ${N}; k += ${m}) {
    ${range(
      4,
      (
        i,
      ) => `let a${i} = subgroupMatrixLoad<subgroup_matrix_left<f16, ${m}, ${m}>, row_major>(&a, (row + ${m * i}) * ${N} + k, ${N});
      let b${i} = subgroupMatrixLoad<subgroup_matrix_right<f16, ${m}, ${m}>, row_major>(&b, k * ${N} + col + ${m * i}, ${N});`,
    )}
    ${range(16, (i) => `s${i} = subgroupMatrixMultiplyAccumulate(a${i >> 2}, b${i & 3}, s${i});`)}
  }
  ${range(16, (i) => `subgroupMatrixStore<row_major>(&c, (row + ${m * (i >> 2)}) * ${N} + col + ${m * (i & 3)}, s${i}, ${N});`)}
}`;

const elementwise = (body) => `
@group(0) @binding(0) var<storage> a: array<vec4f>;
@group(0) @binding(1) var<storage> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<vec4f>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) g: vec3u) { let i = g.x; ${body} }`;

const SHADER = `var sum = vec4f();
  for (var o = 0u; o < 4; o++) {
    let colour = 0.5 + 0.5 * cos(6.2831853 * (b[i] + f32(o) * 0.4 + a[0].x * 0.4 + vec4f(0.263, 0.416, 0.557, 1)));
    sum += colour * pow(0.01 / abs(sin(b[(o + 1) * 921600 + i] * 8 + a[0].x) / 8), 1.2);
  }
  c[i] = saturate(sum);`;

export default async function ceilings({ quick }) {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  const { vendor, architecture, subgroupMaxSize, subgroupMatrixConfigs } = adapter.info;
  const configs = [...(subgroupMatrixConfigs ?? [])].map(
    (c) => `${c.componentType}>${c.resultComponentType} ${c.M}x${c.N}x${c.K}`,
  );
  const limits = [
    "maxStorageBufferBindingSize",
    "maxBufferSize",
    "maxStorageBuffersPerShaderStage",
    "maxComputeWorkgroupStorageSize",
  ];
  const out = { vendor, architecture, configs: configs.join(), limits: limits.map((name) => adapter.limits[name]) };
  out.features = [...adapter.features].filter((name) => !/texture|depth|blend|clip/.test(name)).join();
  if (quick) return out;
  const device = await adapter.requestDevice({ requiredFeatures: [...adapter.features] });
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffers = [0, 1, 2].map(() => device.createBuffer({ size: 1 << 27, usage: STORAGE | COPY_SRC | COPY_DST }));
  const staging = device.createBuffer({ size: 1 << 24, usage: MAP_READ | COPY_DST });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const compile = (code) =>
    device.createComputePipelineAsync({ layout: "auto", compute: { module: device.createShaderModule({ code }) } });

  // Chromium polls for finished work on a coarse timer; an empty submit makes it look at once.
  async function nudge(promise) {
    let done = false;
    promise.then(() => (done = true));
    const { port1, port2 } = new MessageChannel();
    for (let next = 0; !done; await new Promise((resolve) => ((port1.onmessage = resolve), port2.postMessage(0)))) {
      if (performance.now() > next) (device.queue.submit([]), (next = performance.now() + 0.1));
    }
  }

  const last = new Float32Array(1 << 22);
  async function time(pipeline, grid, repeats, { readBytes = 4, before = () => {}, wait = (promise) => promise } = {}) {
    const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
    const times = [];
    for (let i = 0; i < 15; i++) {
      const start = performance.now();
      await before();
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (let r = 0; r < repeats; r++)
        (pass.setPipeline(pipeline), pass.setBindGroup(0, group), pass.dispatchWorkgroups(...grid));
      pass.end();
      encoder.copyBufferToBuffer(buffers[2], 0, staging, 0, readBytes);
      device.queue.submit([encoder.finish()]);
      await wait(staging.mapAsync(GPUMapMode.READ, 0, readBytes));
      last.set(new Float32Array(staging.getMappedRange(0, readBytes)));
      staging.unmap();
      times.push(performance.now() - start);
    }
    return median(times) / repeats;
  }

  async function tflops(name, code, Type, tile) {
    try {
      const [a, b] = [0, 1].map(() => Type.from({ length: N * N }, () => Math.random() - 0.5));
      [a, b].forEach((data, i) => device.queue.writeBuffer(buffers[i], 0, data.buffer));
      const start = performance.now();
      const pipeline = await compile(code);
      out[`${name}_compile_ms`] = performance.now() - start;
      out[`${name}_tflops`] = (2 * N ** 3) / 1e9 / (await time(pipeline, [N / tile, N / tile], 100));
      out[`${name}_right`] = Math.abs(last[0] - a.slice(0, N).reduce((sum, x, k) => sum + x * b[k * N], 0)) < 0.01;
    } catch (error) {
      out[name] = String(error).slice(0, 400);
    }
  }

  const copy = await compile(elementwise("c[i] = a[i] + b[0];"));
  const frame = new Uint8Array(3840 * 2160 * 4).fill(7);
  out.round_trip_ms = await time(copy, [1], 1);
  out.dependent_dispatch_us = 1000 * (await time(copy, [1], 2000));
  out.copy_gb_s = 2 ** 28 / 1e6 / (await time(copy, [32768], 200));
  out.upload_4k_ms = await time(copy, [1], 1, { before: () => device.queue.writeBuffer(buffers[0], 0, frame) });
  for (const mib of [1, 4]) {
    const before = () => {
      for (let at = 0; at < frame.length; at += mib << 20)
        device.queue.writeBuffer(buffers[0], at, frame.subarray(at, at + (mib << 20)));
    };
    out[`upload_4k_in_${mib}_mib_parts_ms`] = await time(copy, [1], 1, { before, wait: nudge });
  }
  const mapped = device.createBuffer({ size: frame.length, usage: GPUBufferUsage.MAP_WRITE | COPY_SRC });
  async function throughMappedBuffer() {
    await nudge(mapped.mapAsync(GPUMapMode.WRITE));
    new Uint8Array(mapped.getMappedRange()).set(frame);
    mapped.unmap();
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(mapped, 0, buffers[0], 0, frame.length);
    device.queue.submit([encoder.finish()]);
  }
  out.upload_4k_mapped_ms = await time(copy, [1], 1, { before: throughMappedBuffer, wait: nudge });
  for (const n of [40, 200]) {
    out[`run_${n}_dispatches_ms`] = n * (await time(copy, [1], n));
    out[`run_${n}_dispatches_nudged_ms`] = n * (await time(copy, [1], n, { wait: nudge }));
  }
  device.queue.writeBuffer(buffers[1], 0, Float32Array.from({ length: 5 * 921600 }, Math.random));
  const shader = await compile(elementwise(SHADER));
  out.shader_kernel_ms = await time(shader, [3600], 500);
  out.shader_read_back_ms = await time(shader, [3600], 1, { readBytes: 921600 * 16 });
  out.shader_read_back_nudged_ms = await time(shader, [3600], 1, { readBytes: 921600 * 16, wait: nudge });
  await tflops("gemm_f32", gemm("f32"), Float32Array, 128);
  if (device.features.has("shader-f16")) await tflops("gemm_f16", gemm("f16"), Float16Array, 128);
  const m = [16, 8].find((n) => configs.includes(`f16>f32 ${n}x${n}x${n}`));
  if (m) await tflops("matrix_f16", matrixGemm(m, subgroupMaxSize), Float16Array, 8 * m);

  const variant = (i) => compile(elementwise(SHADER.replace("1.2", `1.${i + 21}`)));
  let start = performance.now();
  for (let i = 0; i < 32; i++) await variant(i);
  out.compile_32_serial_ms = performance.now() - start;
  start = performance.now();
  await Promise.all(Array.from({ length: 32 }, (_, i) => variant(i + 32)));
  out.compile_32_parallel_ms = performance.now() - start;
  return out;
}
