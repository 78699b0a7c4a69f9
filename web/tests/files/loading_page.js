// What loading.test.js uses inside the page.
import * as page from "../support/page.js";

/** `origin` is the test's own file server. */
export async function tools(origin) {
  const { kiln } = page;
  const url = (name) => `${origin}/${name}`;
  const { x, y } = await (await fetch(url("expected.json"))).json();
  const input = (rows = 1) => page.floats(Array(rows).fill(x).flat(), [rows, x.length]);
  const agrees = async (tensor) => (await tensor.read()).every((value, i) => Math.abs(value - y[i % y.length]) < 1e-3);
  return {
    ...page,
    url,
    input,
    agrees,
    open: (name, options) => kiln.Session.load(url(name), options),
    blob: async (name) => (await fetch(url(name))).blob(),
    isRight: async (session, rows) => agrees((await (await session).run({ x: input(rows) })).y),
    /** Changes the server's settings, and lets stalled downloads go on. */
    serve: (settings) => fetch(url("settings"), { method: "POST", body: JSON.stringify(settings) }),
    requests: async () => (await fetch(url("requests"))).json(),
    /** Resolves when `action` has asked for a pipeline, to the promise that it gave. */
    async compiling(action) {
      await kiln.defaultDevice();
      const { promise: asked, resolve } = Promise.withResolvers();
      const tell = (create, wish) => (resolve(), create(wish));
      return page.replacing(GPUDevice.prototype, "createComputePipelineAsync", tell, async () => {
        const result = action();
        await Promise.race([asked, result]);
        return { result };
      });
    },
  };
}
