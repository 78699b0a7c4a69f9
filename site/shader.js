import { draw, Session, Tensor } from "./kiln/index.js";
import { attempt, byId, meter, timed } from "./shell.js";

const MAX_WIDTH = 1920;
const canvas = byId("shader");
const still = matchMedia("(prefers-reduced-motion: reduce)");

async function paint(session, seconds) {
  const width = Math.min(Math.round(canvas.clientWidth * devicePixelRatio), MAX_WIDTH);
  const height = Math.round((width * 9) / 16);
  const { image } = await session.run({
    time: new Tensor("float32", Float32Array.of(seconds)),
    lines: new Tensor("int64", BigInt64Array.of(BigInt(height)), []),
    samples: new Tensor("int64", BigInt64Array.of(BigInt(width)), []),
  });
  await draw(canvas, image);
  image.dispose();
  meter("size", `${width}×${height}`);
}

attempt(async () => {
  const session = await Session.load("models/shader.onnx", { images: { image: {} } });
  await paint(session, 0);
  const { kernels } = session.report({ sources: true });
  meter("kernels", kernels.length);
  byId("wgsl").textContent = kernels.map(({ wgsl }) => wgsl).join("\n");
  do {
    const now = await new Promise(requestAnimationFrame);
    await timed(() => paint(session, now / 2000));
  } while (!still.matches);
});
