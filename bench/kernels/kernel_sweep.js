// Times the variants that build/native/kernel_sweep prints, and lists each layer's best beside the compiler's choice.
//
//   build/native/kernel_sweep [layers|attention|matrices] > build/workloads/sweep.json
//   python3 bench/browse.py /bench/kernels/kernel_sweep.js [top=5]

const REPEATS = 8;
const WARM_UP_MS = 8000;
const BUFFER_BYTES = 1 << 28;
const WEIGHTS = 1;
const align = (bytes) => Math.ceil(bytes / 256) * 256;

async function openDevice() {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  const { maxComputeWorkgroupStorageSize } = adapter.limits;
  const requiredLimits = { maxStorageBufferBindingSize: BUFFER_BYTES, maxComputeWorkgroupStorageSize };
  return adapter.requestDevice({ requiredFeatures: [...adapter.features], requiredLimits });
}

function filledBuffer(device) {
  const buffer = device.createBuffer({ size: BUFFER_BYTES, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST });
  // These bits are modest numbers both as float32 and as pairs of float16.
  const words = Uint32Array.from({ length: 1 << 20 }, () => 0x38003800 | ((Math.random() * 2 ** 32) & 0x83ff83ff));
  for (let at = 0; at < BUFFER_BYTES; at += words.byteLength) device.queue.writeBuffer(buffer, at, words);
  return buffer;
}

/** Each variant's microseconds. Weights move through their buffer, since in a network they are not in the cache. */
async function timeLayer(device, pipelines, buffers, variants) {
  const { COPY_DST, COPY_SRC, MAP_READ, QUERY_RESOLVE, UNIFORM } = GPUBufferUsage;
  const querySet = device.createQuerySet({ type: "timestamp", count: 2 * variants.length });
  const uniforms = device.createBuffer({ size: 4096 * variants.length, usage: UNIFORM | COPY_DST });
  const encoder = device.createCommandEncoder();
  let weightsAt = 0;
  const place = ([id, size]) => {
    if (id !== WEIGHTS) return { buffer: buffers[id], size };
    weightsAt = weightsAt + 2 * align(size) > BUFFER_BYTES ? 0 : weightsAt + align(size);
    return { buffer: buffers[id], offset: weightsAt, size };
  };
  variants.forEach(({ kernels }, v) => {
    const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * v, endOfPassWriteIndex: 2 * v + 1 };
    const pass = encoder.beginComputePass({ timestampWrites });
    for (let repeat = 0; repeat < REPEATS; repeat++) {
      kernels.forEach(({ source, words, bindings, grid }, k) => {
        const offset = 4096 * v + 2048 * k;
        if (repeat === 0) device.queue.writeBuffer(uniforms, offset, Uint32Array.from(words));
        const resources = [{ buffer: uniforms, offset, size: 2048 }, ...bindings.map(place)];
        const entries = resources.map((resource, binding) => ({ binding, resource }));
        pass.setPipeline(pipelines[source]);
        pass.setBindGroup(0, device.createBindGroup({ layout: pipelines[source].getBindGroupLayout(0), entries }));
        pass.dispatchWorkgroups(...grid);
      });
    }
    pass.end();
  });
  const size = 16 * variants.length;
  const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  encoder.resolveQuerySet(querySet, 0, 2 * variants.length, resolved, 0);
  encoder.copyBufferToBuffer(resolved, 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const stamps = new BigInt64Array(staging.getMappedRange());
  querySet.destroy();
  return variants.map((_, v) => Number(stamps[2 * v + 1] - stamps[2 * v]) / 1000 / REPEATS);
}

export default async function kernelSweep({ top = 5, file = "sweep.json" }, print) {
  const { sources, layers } = await (await fetch(`/workloads/${file}`)).json();
  const device = await openDevice();
  const compile = (code) =>
    device.createComputePipelineAsync({ layout: "auto", compute: { module: device.createShaderModule({ code }) } });
  const start = performance.now();
  const pipelines = await Promise.all(sources.map(compile));
  const compile_ms = performance.now() - start;
  const buffers = Array.from({ length: 6 }, () => filledBuffer(device));
  // An idle GPU lowers its clock, and may keep it low through three seconds of work.
  for (const end = performance.now() + WARM_UP_MS; performance.now() < end;) {
    await timeLayer(device, pipelines, buffers, layers.at(-1).variants);
  }
  for (const { name, variants } of layers) {
    device.pushErrorScope("validation");
    const times = await timeLayer(device, pipelines, buffers, variants);
    const error = await device.popErrorScope();
    if (error) throw new Error(`${name}: ${error.message}`);
    const [chosen, ...others] = variants.map((variant, v) => ({ name: variant.name, us: times[v] }));
    const shown = [chosen, ...others.toSorted((a, b) => a.us - b.us).slice(0, Number(top))];
    await print(`${name}: ${shown.map((variant) => `${variant.us.toFixed(1)} us ${variant.name}`).join("; ")}`);
  }
  return { pipelines: sources.length, compile_ms };
}
