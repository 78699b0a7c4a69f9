/** Runs a model through both entry points, and on the CPU. Bundlers and Node give them by name, and the others by path. */
export async function use({ Session, Tensor }, ort, model, device) {
  const session = await Session.load(model, { device });
  const { y } = await session.run({ x: new Tensor("float32", Float32Array.of(1, 2), [2]) });
  const peer = await ort.InferenceSession.create(model, { executionProviders: [{ name: "webgpu", device }] });
  const outputs = await peer.run({ x: new ort.Tensor("float32", await y.read()) });
  const cpu = await Session.load(model, { device, backend: "cpu", threads: 2 });
  const { threads, threads_reason } = cpu.report();
  // Firefox's worker is served without isolation; see CAN_NEST_WORKERS.
  const isFirefoxWorker = !globalThis.document && navigator.userAgent.includes("Firefox");
  if ((globalThis.Worker || globalThis.process) && !isFirefoxWorker && threads !== 2)
    throw new Error(`the CPU has one thread: ${threads_reason}`);
  const { y: last } = await cpu.run({ x: new Tensor("float32", outputs.y.data) });
  return (await last.read()).join();
}
