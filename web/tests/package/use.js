/** Runs a model through both entry points. Bundlers and Node give them by name, and the others by path. */
export async function use({ Session, Tensor }, ort, model, device) {
  const session = await Session.load(model, { device });
  const { y } = await session.run({ x: new Tensor("float32", Float32Array.of(1, 2), [2]) });
  const peer = await ort.InferenceSession.create(model, { executionProviders: [{ name: "webgpu", device }] });
  const outputs = await peer.run({ x: new ort.Tensor("float32", await y.read()) });
  return [...outputs.y.data].join();
}
