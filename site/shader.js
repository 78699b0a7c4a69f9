import { paint } from "./canvas.js";
import { jobsWith } from "./jobs.js";
import { Session, Tensor } from "./kiln/index.js";
import { backend, byId, meter, timed } from "./shell.js";

const MAX_WIDTH = { gpu: 1920, cpu: 320 };
const canvas = byId("shader");
const start = jobsWith(byId("stop"), byId("status"));
let session;

async function showFrame(seconds, signal) {
  const width = Math.min(Math.round(canvas.clientWidth * devicePixelRatio), MAX_WIDTH[await backend]);
  const height = Math.round((width * 9) / 16);
  const inputs = {
    time: new Tensor("float32", Float32Array.of(seconds)),
    lines: new Tensor("int64", BigInt64Array.of(BigInt(height)), []),
    samples: new Tensor("int64", BigInt64Array.of(BigInt(width)), []),
  };
  const { image } = await session.run(inputs, { signal });
  await paint(canvas, image).finally(() => image.dispose());
  meter("size", `${width}×${height}`);
}

async function play(isMoving, signal, say) {
  const isOnGpu = (await backend) === "gpu";
  say("Compiling a model…");
  session ??= await Session.load("models/shader.onnx", { backend: await backend, images: { image: {} }, signal });
  await showFrame(performance.now() / 2000, signal);
  const { kernels, plan } = session.report({ sources: true });
  meter("kernels", kernels.length);
  byId("code").textContent = isOnGpu ? kernels.map(({ wgsl }) => wgsl).join("\n") : plan;
  const caption = `This picture is an ONNX model, which Kiln has just compiled for your ${isOnGpu ? "GPU" : "CPU"}.`;
  say(caption);
  do {
    const now = await new Promise(requestAnimationFrame);
    await timed(() => showFrame(now / 2000, signal));
  } while (isMoving);
  return caption;
}

async function offer(isMoving) {
  byId("play").hidden = true;
  await start((signal, say) => play(isMoving, signal, say));
  byId("play").hidden = false;
}

byId("play").onclick = () => offer(true);
offer(!matchMedia("(prefers-reduced-motion: reduce)").matches);
