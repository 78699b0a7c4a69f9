// Runs the text encoder, four guided steps and the decoder of workloads/chain.py, and checks the image.
//   python3 bench/browse.py /bench/pages/chain.js [runs=N] [defaultLimits=1]
import { bytes, hideExperimentalFeatures, median, readCase, relativeError, watchReads } from "./common.js";

const ROOT = "/workloads/chain";
const ERROR_BOUND = 0.005;

export default async function chain({ runs = 5, defaultLimits }, say) {
  hideExperimentalFeatures();
  const { Session, Tensor } = await import("/kiln/index.js");
  const { spec, feeds } = await readCase(Tensor, `${ROOT}/data`);
  const expected = new Float32Array(await bytes(`${ROOT}/data/${spec.expected[0].file}`));
  const [steps, length] = feeds.schedules.shape;
  const numbers = await feeds.schedules.read();
  const scheduleOf = (step) => new Tensor("float16", numbers.subarray(step * length, (step + 1) * length));
  const options = defaultLimits ? { device: (await navigator.gpu.requestAdapter()).requestDevice() } : {};

  const start = performance.now();
  const load = (name) => Session.load(`${ROOT}/${name}/model.onnx`, { ...options, allowHost: false });
  const [encoder, stepper, decoder] = await Promise.all(["text", "step", "decoder"].map(load));
  const load_ms = performance.now() - start;
  await say("loaded");

  async function paint() {
    const { output: text } = await encoder.run({ ids: feeds.ids });
    const latents = [];
    for (let step = 0; step < steps; step++) {
      const latent = latents.at(-1) ?? feeds.noise;
      latents.push((await stepper.run({ latent, text, schedule: scheduleOf(step) })).output);
    }
    const { output } = await decoder.run({ latent: latents.at(-1) });
    const image = await output.read("float32");
    for (const tensor of [text, ...latents, output]) tensor.dispose();
    return image;
  }

  const reads = watchReads();
  const [times, errors] = [[], []];
  while (times.length < Number(runs)) {
    const begun = performance.now();
    const image = await paint();
    times.push(performance.now() - begun);
    errors.push(relativeError(image, expected));
    await say(`image ${times.length} of ${runs}`);
  }

  const { adapter, memory } = stepper.report();
  const [error, read_backs] = [Math.max(...errors), reads.calls / times.length];
  const figures = { adapter, image: spec.expected[0].dims, read_backs, error: error.toExponential(1), memory };
  if (!(error <= ERROR_BOUND)) return { ...figures, failed: `the error is above ${ERROR_BOUND}` };
  if (read_backs !== 1) return { ...figures, failed: "more than the image was read back" };
  return { ...figures, load_ms, first_ms: times[0], steady_ms: median(times.slice(1)) };
}
