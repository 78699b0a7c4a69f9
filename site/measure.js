import { download } from "./download.js";
import { defaultDevice } from "./kiln/index.js";
import { better, describe, faultOf, known, ratioOf, report, summary, times } from "./measure_results.js";
import { attempt, byId, element, meter } from "./shell.js";

const PATIENCE_MINUTES = 3;
const RUNTIMES = { kiln: "Kiln", ort: "onnxruntime-web" };

const listed = download("workloads/titles.json").then((response) => response.json());
let stopper;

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
async function inWorker(request, signal) {
  signal.throwIfAborted();
  const worker = new Worker("measure_worker.js", { type: "module" });
  let timer;
  try {
    return await new Promise((resolve, reject) => {
      signal.onabort = () => reject(signal.reason);
      timer = setTimeout(resolve, 60_000 * PATIENCE_MINUTES, { failure: `no answer in ${PATIENCE_MINUTES} minutes` });
      worker.onmessage = ({ data }) => resolve(data);
      worker.onerror = (event) => {
        event.preventDefault();
        resolve({ failure: event.message ?? "its worker did not start" });
      };
      worker.postMessage(request);
    });
  } finally {
    clearTimeout(timer);
    worker.terminate();
  }
}

async function measureAll(rows, signal) {
  meter("status", "downloading");
  const wasm = await (await download("onnxruntime-web/ort-wasm-simd-threaded.asyncify.wasm", { signal })).blob();
  const measure = {
    kiln: (folder) => inWorker({ folder }, signal),
    ort: async (folder) =>
      better(await inWorker({ folder, wasm }, signal), await inWorker({ folder, wasm, capture: true }, signal)),
  };
  for (const [number, row] of rows.entries()) {
    meter("status", `workload ${number + 1} of ${rows.length}`);
    // They take turns at going first, since a phone slows down as it warms up.
    for (const runtime of number % 2 ? ["ort", "kiln"] : ["kiln", "ort"]) {
      show(rows.with(number, { ...row, running: runtime }));
      row[runtime] = await measure[runtime](`workloads/${number}`);
    }
    meter("profile", known(rows, "kiln", "profile"));
  }
}

function setRunning(isRunning) {
  byId("start").disabled = byId("outcome").hidden = isRunning;
  byId("stop").hidden = !isRunning;
}

async function start() {
  await defaultDevice();
  const rows = (await listed).map((title) => ({ title }));
  if (byId("start").disabled) return;
  const { signal } = (stopper = new AbortController());
  setRunning(true);
  try {
    await measureAll(rows, signal);
    meter("status", "done");
  } catch (error) {
    meter("status", signal.aborted ? "stopped" : "failed");
    if (!signal.aborted) throw error;
  } finally {
    show(rows);
    byId("summary").textContent = summary(rows);
    byId("report").value = report(rows);
    setRunning(false);
  }
}

byId("start").onclick = () => attempt(start);
byId("stop").onclick = () => stopper.abort();
byId("copy").onclick = () => attempt(() => navigator.clipboard.writeText(byId("report").value));
byId("save").onclick = () => {
  const href = `data:text/plain;charset=utf-8,${encodeURIComponent(byId("report").value)}`;
  element("a", { href, download: "kiln-report.txt" }).click();
};
attempt(async () => show((await listed).map((title) => ({ title }))));
