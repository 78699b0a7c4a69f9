import { download } from "../download.js";
import { reportView } from "../files.js";
import { inWorker, jobsWith } from "../jobs.js";
import { better, describe, faultOf, known, ratioOf, report, summary, times } from "./results.js";
import { attempt, backend, byId, element, meter } from "../shell.js";

const PATIENCE_MINUTES = 3;
const RUNTIMES = { kiln: "Kiln", ort: "onnxruntime-web" };
/** onnxruntime-web's build for each back end. */
const BUILDS = {
  gpu: { script: "ort.webgpu.bundle.min.mjs", module: "ort-wasm-simd-threaded.asyncify.wasm" },
  cpu: { script: "ort.wasm.bundle.min.mjs", module: "ort-wasm-simd-threaded.wasm" },
};

const start = jobsWith(byId("stop"), byId("status"));

async function emptyRows(signal) {
  const titles = await (await download("workloads/titles.json", { signal })).json();
  return titles.map((title) => ({ title }));
}

function view(row) {
  const right = Object.keys(RUNTIMES).flatMap((runtime) =>
    row[runtime] && !faultOf(row[runtime]) ? row[runtime] : [],
  );
  const longest = Math.max(...right.map(({ steady_ms }) => steady_ms));
  const lines = Object.entries(RUNTIMES).flatMap(([runtime, name]) => {
    const [measured, label] = [row[runtime], element("span", {}, name)];
    if (!measured) return [label, element("span", { className: "note" }, row.running === runtime ? "running…" : "–")];
    if (faultOf(measured)) return [label, element("span", { className: "note fault" }, describe(measured))];
    const bar = element("span", { className: `bar ${runtime}` });
    bar.style.width = `${(100 * measured.steady_ms) / longest}%`;
    return [label, element("span", {}, bar), element("span", { className: "time" }, describe(measured))];
  });
  const heading = element("h3", {}, row.title, element("b", {}, ratioOf(row) ? times(ratioOf(row)) : ""));
  return element("li", {}, heading, element("div", {}, ...lines));
}

const show = (rows) => byId("workloads").replaceChildren(...rows.map(view));

/** Resolves to a measurement, which may be of a failure. It rejects only when it is stopped. */
async function measureOne(request, signal) {
  const patience = AbortSignal.timeout(60_000 * PATIENCE_MINUTES);
  try {
    return await inWorker("measure/worker.js", request, AbortSignal.any([signal, patience]));
  } catch (error) {
    signal.throwIfAborted();
    return { failure: patience.aborted ? `no answer in ${PATIENCE_MINUTES} minutes` : error.message };
  }
}

async function measureAll(rows, signal, say) {
  const isOnGpu = (await backend) === "gpu";
  const { script, module } = BUILDS[await backend];
  const wasm = await (await download(`onnxruntime-web/${module}`, { signal })).blob();
  const measure = {
    kiln: (request) => measureOne(request, signal),
    async ort(request) {
      const inMode = (capture) => measureOne({ ...request, build: { script, wasm }, capture }, signal);
      return isOnGpu ? better(await inMode(false), await inMode(true)) : inMode(false);
    },
  };
  for (const [number, row] of rows.entries()) {
    say(`Workload ${number + 1} of ${rows.length}…`);
    // They take turns at going first, since a phone slows down as it warms up.
    for (const runtime of number % 2 ? ["ort", "kiln"] : ["kiln", "ort"]) {
      show(rows.with(number, { ...row, running: runtime }));
      row[runtime] = await measure[runtime]({ folder: `../workloads/${number}`, isOnGpu });
    }
    meter("profile", known(rows, "kiln", "profile"));
  }
}

async function measureAndReport(signal, say) {
  byId("outcome").replaceChildren();
  say("Downloading…");
  const rows = await emptyRows(signal);
  try {
    await measureAll(rows, signal, say);
  } finally {
    show(rows);
    byId("outcome").append(element("h2", {}, summary(rows)), ...reportView(report(rows), "kiln-report.txt"));
  }
}

byId("start").onclick = async () => {
  byId("start").disabled = true;
  await start(measureAndReport);
  byId("start").disabled = false;
};
attempt(async () => show(await emptyRows()));
