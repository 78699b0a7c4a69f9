// Times whole frames, from an image or to a canvas: `browse.py /bench/pages/frames.js path=NAME`.
//   path=shader    shader-720p onto a canvas, and to pixels that are not drawn
//   path=matting   a VideoFrame through a matting workload (`workload=NAME`) onto a canvas
//   path=faces     a 4K ImageBitmap to face boxes, by Kiln and by onnxruntime-web. The workloads folder needs
//                  ultraface/model.onnx (UltraFace RFB-320) and ultraface/photo.png. With `bitmap=gpu` the bitmap
//                  comes from a canvas on the GPU, not from a decoder.
// `runs=N` sets the number of timed frames.
import { hideExperimentalFeatures, median, watch, watchReads } from "./common.js";

/** More often, and the empty submits themselves delay a canvas's frame. */
const NUDGE_EVERY_MS = 0.2;

async function medianMs(runs, frame) {
  const times = [];
  for (let i = -3; i < runs; i++) {
    const start = performance.now();
    await frame(i);
    if (i >= 0) times.push(performance.now() - start);
  }
  return median(times);
}

/** Chromium looks for finished work at each submit, and otherwise on a coarse timer. */
async function untilDone(queue) {
  let done = false;
  queue.onSubmittedWorkDone().then(() => (done = true));
  const { port1, port2 } = new MessageChannel();
  for (let next = 0; !done;) {
    if (performance.now() > next) (queue.submit([]), (next = performance.now() + NUDGE_EVERY_MS));
    await new Promise((resolve) => ((port1.onmessage = resolve), port2.postMessage(0)));
  }
}

function clear(device, canvas) {
  const view = canvas.getContext("webgpu").getCurrentTexture().createView();
  const encoder = device.createCommandEncoder();
  encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] }).end();
  device.queue.submit([encoder.finish()]);
}

/**
 * `frame_ms` waits for the GPU after each frame; `overlapped_ms` only after the last. `cleared_frame_ms` is what
 * the browser takes for a frame that is only cleared.
 */
async function timeCanvas(kiln, runs, frame) {
  const device = await kiln.defaultDevice();
  const { queue } = device;
  const canvas = document.body.appendChild(document.createElement("canvas"));
  const reads = watchReads();
  const frame_ms = await medianMs(runs, async (i) => (await frame(canvas, i), untilDone(queue)));
  const dispatches = watch(GPUComputePassEncoder.prototype, "dispatchWorkgroups");
  const start = performance.now();
  for (let i = 0; i < runs; i++) await frame(canvas, i);
  await untilDone(queue);
  const overlapped_ms = (performance.now() - start) / runs;
  const cleared_frame_ms = await medianMs(runs, () => (clear(device, canvas), untilDone(queue)));
  const size = `${canvas.width}x${canvas.height}`;
  return {
    frame_ms,
    overlapped_ms,
    cleared_frame_ms,
    dispatches: dispatches.calls / runs,
    read_backs: reads.calls,
    canvas: size,
  };
}

async function shader(kiln, { runs }) {
  const session = await kiln.Session.load("/workloads/shader-720p/model.onnx", { images: { output: {} } });
  const run = async (i) => (await session.run({ time: new kiln.Tensor("float32", Float32Array.of(i / 60)) })).output;
  const { queue } = await kiln.defaultDevice();
  const undrawn_ms = await medianMs(runs, async (i) => ((await run(i)).dispose(), untilDone(queue)));
  const drawn = await timeCanvas(kiln, runs, async (canvas, i) => {
    const output = await run(i);
    await kiln.draw(canvas, output);
    output.dispose();
  });
  return { ...drawn, undrawn_ms };
}

async function matting(kiln, { runs, workload = "matting-720p-f16" }) {
  const { inputs, feedback } = await (await fetch(`/workloads/${workload}/case.json`)).json();
  const [, , height, width] = inputs[0].dims;
  const options = { images: { src: {} }, state: feedback };
  const session = await kiln.Session.load(`/workloads/${workload}/model.onnx`, options);
  // As a camera or a software decoder gives it.
  const planes = new Uint8Array(1.5 * width * height).map((_, i) => i % 251);
  const video = new VideoFrame(planes, { format: "NV12", codedWidth: width, codedHeight: height, timestamp: 0 });
  return timeCanvas(kiln, runs, async (canvas) => {
    const src = await kiln.toPixels(video);
    const { fgr, pha } = await session.run({ src });
    await kiln.draw(canvas, src, { alpha: pha });
    for (const tensor of [src, fgr, pha]) tensor.dispose();
  });
}

const FACES = { model: "/workloads/ultraface/model.onnx", width: 320, height: 240, minScore: 0.7, maxOverlap: 0.3 };

async function kilnDetector(kiln) {
  const images = { input: { scale: 1, mean: 127, deviation: 128 } };
  const session = await kiln.Session.load(FACES.model, { images });
  const options = { minScore: FACES.minScore, maxOverlap: FACES.maxOverlap, background: 0, limit: 16 };
  return async (input) => {
    const { boxes, scores } = await session.run({ input });
    const best = await kiln.suppress(boxes, scores, options);
    const rows = await best.read();
    for (const tensor of [boxes, scores, best]) tensor.dispose();
    const all = Array.from({ length: options.limit }, (_, i) => [...rows.subarray(6 * i, 6 * i + 5)]);
    return all.filter((row) => row[4] > 0);
  };
}

function overlap(a, b) {
  const area = ([left, top, right, bottom]) => Math.max(right - left, 0) * Math.max(bottom - top, 0);
  const shared = area([0, 1, 2, 3].map((side) => (side < 2 ? Math.max : Math.min)(a[side], b[side])));
  return shared / (area(a) + area(b) - shared);
}

async function ortDetectors() {
  const { width, height } = FACES;
  const ort = await import("/onnxruntime-web/ort.webgpu.bundle.min.mjs");
  const session = await ort.InferenceSession.create(FACES.model, { executionProviders: ["webgpu"] });
  const planes = new Float32Array(3 * height * width);
  const detector = (willReadFrequently) => {
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently });
    return async (image) => {
      context.drawImage(image, 0, 0, width, height);
      const { data } = context.getImageData(0, 0, width, height);
      for (let channel = 0, at = 0; channel < 3; channel++) {
        for (let i = channel; i < data.length; i += 4) planes[at++] = (data[i] - 127) / 128;
      }
      const { boxes, scores } = await session.run({ input: new ort.Tensor("float32", planes, [1, 3, height, width]) });
      const candidates = [];
      for (let i = 0; i < boxes.dims[1]; i++) {
        const score = scores.data[2 * i + 1];
        if (score > FACES.minScore) candidates.push([...boxes.data.subarray(4 * i, 4 * i + 4), score]);
      }
      const kept = [];
      for (const box of candidates.sort((a, b) => b[4] - a[4])) {
        if (kept.every((better) => overlap(box, better) <= FACES.maxOverlap)) kept.push(box);
      }
      return kept;
    };
  };
  return { ort_cpu_canvas: detector(true), ort_gpu_canvas: detector(false) };
}

function throughCanvas(image) {
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d", { willReadFrequently: false }).drawImage(image, 0, 0);
  return canvas.transferToImageBitmap();
}

async function faces(kiln, { runs, bitmap }, say) {
  const photo = await (await fetch("/workloads/ultraface/photo.png")).blob();
  const decoded = await createImageBitmap(photo, { resizeWidth: 3840, resizeHeight: 2160, resizeQuality: "high" });
  const image = bitmap === "gpu" ? throughCanvas(decoded) : decoded;
  const reads = watchReads();
  const result = {};
  for (const [name, detect] of Object.entries({ kiln: await kilnDetector(kiln), ...(await ortDetectors()) })) {
    result[`${name}_ms`] = await medianMs(runs, () => detect(image));
    reads.calls = 0;
    result[`${name}_boxes`] = (await detect(image)).map((box) => box.map((value) => Number(value.toFixed(3))));
    if (name === "kiln") Object.assign(result, { read_backs: reads.calls, read_back_bytes: reads.args[2] });
    await say(`${name} is done`);
  }
  return result;
}

export default async function frames({ path, runs = 100, ...options }, say) {
  const measure = { shader, matting, faces }[path];
  if (!measure) throw new Error("expected path=shader, path=matting or path=faces");
  hideExperimentalFeatures();
  return measure(await import("/kiln/index.js"), { ...options, runs: Number(runs) }, say);
}
