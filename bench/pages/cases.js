// The page's half of run_cases.py. It tells the driver each case's fault, or "" if it passed.

const ARRAYS = {
  bool: Uint8Array,
  float16: Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

const describe = ({ type, dims }) => `${type}[${dims}]`;

function difference(actual, expected, { rtol, atol }) {
  if (describe(actual) !== describe(expected)) return `expected ${describe(expected)}, got ${describe(actual)}`;
  const exact = !expected.type.startsWith("float");
  const near = (a, b) => Object.is(a, b) || (Number.isFinite(b) && Math.abs(a - b) <= atol + rtol * Math.abs(b));
  const differs = (value, i) => (exact ? actual.data[i] !== value : !near(actual.data[i], value));
  const first = expected.data.findIndex(differs);
  if (first < 0) return "";
  const count = expected.data.filter(differs).length;
  return `${count} of ${expected.size} differ; element ${first} is ${actual.data[first]}, not ${expected.data[first]}`;
}

async function wrongOutput(ort, root, layout, options) {
  async function load({ type, dims, file }) {
    const response = await fetch(`${root}/${file}`);
    return new ort.Tensor(type, new ARRAYS[type](await response.arrayBuffer()), dims);
  }
  if (layout.sets.length === 0) throw new Error("it has no test_data_set_N");
  const externalData = layout.external.map((path) => ({ path, data: `${root}/${path}` }));
  const session = await ort.InferenceSession.create(`${root}/model.onnx`, { ...options, externalData });
  try {
    for (const [number, set] of layout.sets.entries()) {
      const [inputs, expected] = await Promise.all([set.input, set.output].map((list) => Promise.all(list.map(load))));
      const outputs = await session.run(Object.fromEntries(inputs.map((tensor, i) => [session.inputNames[i], tensor])));
      if (expected.length !== session.outputNames.length) return `WRONG: expected ${expected.length} outputs`;
      for (const [i, name] of session.outputNames.entries()) {
        const fault = difference(outputs[name], expected[i], layout);
        if (fault) return `WRONG: data set ${number}, output "${name}": ${fault}`;
      }
    }
    return "";
  } finally {
    await session.release();
  }
}

/** What went wrong in the case at the URL `root`, or "". */
export const faultOf = (ort, root, layout, options) =>
  wrongOutput(ort, root, layout, options).catch((error) => `REFUSED: ${error.message}`);

export default async function runCases({ noHost, defaultLimits, provider, noFma }, tell) {
  if (noFma) WebAssembly.validate = () => false;
  const ort = await import("/kiln/ort.js");
  if (defaultLimits) {
    const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
    ort.env.webgpu.device = await adapter.requestDevice();
  }
  const options = {
    executionProviders: [provider],
    extra: { session: { disable_cpu_ep_fallback: noHost ? "1" : "0" } },
  };
  for (const layout of await (await fetch("/cases/cases.json")).json()) {
    await tell(await faultOf(ort, `/cases/${layout.folder}`, layout, options));
  }
  if (provider === "wasm") return {};
  const { vendor, architecture } = (await ort.env.webgpu.device).adapterInfo;
  return { adapter: `${vendor} ${architecture}` };
}
