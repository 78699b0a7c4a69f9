// Times one workload through any module that offers the onnxruntime-web API.
// Every run uploads the first input and reads the first output back; other tensors stay on the GPU.
// Runs 1 and 13 are checked; the input changes after run 1.
// With `threads` it times the wasm provider, for which every tensor is an array.
import { ARRAYS, bytes, hideExperimentalFeatures, loudness, median, readCase, relativeError } from "./common.js";

const floats = (data) =>
  data instanceof Uint16Array ? new Float16Array(data.buffer, data.byteOffset, data.length) : data;

function upload(ort, device, tensor) {
  const size = Math.ceil(tensor.data.byteLength / 16) * 16;
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = device.createBuffer({ size, usage });
  const padded = new Uint8Array(size);
  padded.set(new Uint8Array(tensor.data.buffer));
  device.queue.writeBuffer(buffer, 0, padded);
  return ort.Tensor.fromGpuBuffer(buffer, { dataType: tensor.type, dims: tensor.dims });
}

export async function readWorkload(ort, workload) {
  const root = `/workloads/${workload}`;
  const { spec, feeds } = await readCase(ort.Tensor, root);
  const external = await fetch(`${root}/model.data`);
  const externalData = external.ok
    ? [{ path: "model.data", data: new Uint8Array(await external.arrayBuffer()) }]
    : undefined;
  const read = (file) => bytes(`${root}/${file}`);
  return { root, read, spec, feeds, externalData, model: new Uint8Array(await read("model.onnx")) };
}

/**
 * The runs of a workload from its first on, which use up `feeds`. The steady ones end after about `steadyMs`. Each goes
 * through `inTurn`, by which several sessions can alternate.
 */
export async function timeRuns(ort, session, { read, spec, feeds }, options) {
  const { capture, threads, steadyMs = 3000, inTurn = (run) => run() } = options;
  const [first, shown, feedback] = [spec.inputs[0].name, spec.expected[0].name, Object.entries(spec.feedback)];
  const device = threads ? undefined : await ort.env.webgpu.device;
  let host = feeds[first];
  for (const [name, tensor] of Object.entries(feeds)) {
    const resident = capture || !(spec.tokens || name === first || feedback.some(([, input]) => input === name));
    if (resident && device) feeds[name] = upload(ort, device, tensor);
  }

  async function run() {
    const start = performance.now();
    if (capture) device.queue.writeBuffer(feeds[first].gpuBuffer, 0, host.data);
    const outputs = await session.run(feeds);
    const data = await outputs[shown].getData();
    const ms = performance.now() - start;
    for (const [name, tensor] of Object.entries(outputs)) {
      const input = spec.feedback[name];
      if (input) (feeds[input].dispose(), (feeds[input] = tensor));
      else if (!capture) tensor.dispose();
    }
    return { ms, data };
  }

  async function check({ data }, file) {
    const expected = new Float32Array(await read(file));
    const compared = (values) => (spec.frame ? loudness(values, spec.frame, expected.length / spec.frame) : values);
    return relativeError(compared(floats(data)), compared(expected)).toPrecision(2);
  }
  const cold = await inTurn(run);
  const result = { first_ms: cold.ms, error: await check(cold, spec.expected[0].file) };
  if (spec.tokens) {
    const prompt = { ...feeds };
    for (const { name, type, dims } of spec.inputs.slice(2))
      feeds[name] = new ort.Tensor(type, new ARRAYS[type](0), dims);
    result.prefill_ms = (await inTurn(run)).ms;
    for (const [, input] of feedback) prompt[input].dispose();
  } else {
    host = new ort.Tensor(host.type, new ARRAYS[host.type](await read("later_input.bin")), host.dims);
    if (!capture) feeds[first] = host;
  }
  const times = [];
  for (
    const end = performance.now() + steadyMs;
    times.length < 12 || (times.length < 100 && performance.now() < end);
  ) {
    if (spec.tokens) {
      const length = feeds.attention_mask.dims[1] + 1;
      feeds.input_ids = new ort.Tensor("int64", BigInt64Array.of(BigInt(length)), [1, 1]);
      feeds.attention_mask = new ort.Tensor("int64", new BigInt64Array(length).fill(1n), [1, length]);
    }
    const steady = await inTurn(run);
    if (times.push(steady.ms) === 12) result.later_error = await check(steady, "later_output.bin");
  }
  return { ...result, steady_ms: median(times.slice(3)), runs: times.length };
}

export default async function measure(args) {
  const { runtime, workload, capture, experimental, defaultLimits, threads, deviceProfile } = args;
  if (!experimental && !threads) hideExperimentalFeatures();
  let start = performance.now();
  const ort = await import(runtime);
  const import_ms = performance.now() - start;
  if (defaultLimits) ort.env.webgpu.device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const { model, externalData, ...inputs } = await readWorkload(ort, workload);
  const options = threads
    ? { executionProviders: ["wasm"], externalData }
    : {
        executionProviders: ["webgpu"],
        preferredOutputLocation: "gpu-buffer",
        enableGraphCapture: !!capture,
        externalData,
        // Kiln's own: these are the times of a first visit.
        tune: false,
        deviceProfile,
      };
  if (threads) ort.env.wasm.numThreads = Number(threads);

  start = performance.now();
  const session = await ort.InferenceSession.create(model, options);
  const create_ms = import_ms + performance.now() - start;

  const result = await timeRuns(ort, session, inputs, { capture, threads });
  const used = session.report?.().threads ?? ort.env.wasm.numThreads;
  if (threads && used !== Number(threads)) throw new Error(`it ran on ${used} threads, not ${threads}`);
  return { create_ms, ...result, memory: session.report?.().memory };
}
