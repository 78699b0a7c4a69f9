// The results of the checks as elements. Names from a model only ever become text nodes.
import { reportView } from "../files.js";
import { element } from "../shell.js";
import { typeOf } from "../types.js";

const number = (value) =>
  (value >= 100 ? Math.round(value) : Number(value.toPrecision(3))).toLocaleString("en", { maximumFractionDigits: 6 });
const ms = (value) => `${number(value)} ms`;
/** A browser's clock has steps of up to a millisecond. */
const perRun = ({ median_ms }) => `${median_ms > 0 ? ms(median_ms) : "Under 1 ms"} a run`;
const size = (bytes) => (bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`);
const text = (words, className = "") => element("p", { className }, words);
const folded = (title, ...children) => element("details", {}, element("summary", {}, title), ...children);

export function describeInputs({ inputs, state }) {
  const each = inputs.map((input) => `${input.name} ${typeOf(input)}${input.value ? ` = ${input.value}` : ""}`);
  const fedBack = Object.entries(state).map(([output, input]) => `${output} fed back to ${input}`);
  return [...each, ...fedBack].join(", ") || "no inputs";
}

function describeDevice({ backend, adapter, threads }) {
  if (backend !== "gpu") return `Kiln's CPU back end. Threads: ${threads}.`;
  const name = `${adapter.name}${adapter.software ? ", a software adapter: no GPU is in use" : ""}`;
  return `${name}. Host threads: ${threads}. Features: ${adapter.features.join(", ") || "none"}.`;
}

function verdict({ passed, summary }, request) {
  const judge =
    request.backend === "gpu" ? "" : " Here the CPU back end is compared with Kiln's plain reference loops.";
  return `${passed ? "Passed" : "Failed"} with ${describeInputs(request)}: ${summary}.${judge}`;
}

const oddities = ({ nans, infinities, constant }) =>
  [nans && `${nans} NaN`, infinities && `${infinities} infinite`, constant && "constant"].filter(Boolean).join(", ");
const errorOf = ({ error }) => error?.toExponential(1) ?? "infinite";
const shareOf = (total) => `${ms(total.ms)}, ${Math.round(100 * total.share)}%`;

function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return element(
    "div",
    { className: "scrolls" },
    element("table", {}, element("thead", {}, row("th", headings)), body),
  );
}

/** Each row is a label, a length and what to write beside its bar. */
function chart(title, rows) {
  const longest = Math.max(...rows.map(([, value]) => value)) || 1;
  const cells = rows.flatMap(([label, value, caption = ms(value)]) => {
    const bar = element("span", { className: "bar" });
    bar.style.width = `${(100 * value) / longest}%`;
    return [element("span", { title: label }, label), element("span", {}, bar), element("span", {}, caption)];
  });
  return element("figure", {}, element("figcaption", {}, title), element("div", { className: "chart" }, ...cells));
}

function plan({ kernels, pipelines, memory, ...notes }) {
  const noted = (title, list) =>
    list.length === 0
      ? ""
      : folded(
          `${title}: ${list.length}`,
          table(
            ["Node", "Reason"],
            list.map(({ node, reason }) => [node, reason]),
          ),
        );
  return [
    text(describeDevice(notes)),
    chart(
      "Memory",
      Object.entries(memory).map(([name, bytes]) => [name.replace("_", " "), bytes, size(bytes)]),
    ),
    folded(
      `Kernels: ${kernels.length}; pipelines: ${pipelines}`,
      table(
        ["Kind", "Pipeline", "Nodes"],
        kernels.map(({ kind, pipeline, nodes }) => [kind, pipeline, nodes.join(", ")]),
      ),
    ),
    noted("Nodes on the CPU", notes.host_nodes),
    noted("Waits for the GPU", notes.read_backs),
    noted("Fusions refused", notes.refusals),
  ];
}

function verify(verification, request) {
  return [
    text(verdict(verification, request), verification.passed ? "passed" : "failed"),
    table(
      ["Output", "Type", "Error", "Warnings"],
      verification.outputs.map((output) => [output.name, output.type, errorOf(output), oddities(output) || "none"]),
    ),
  ];
}

function profile({ report, timestamps, coarse, kernels, total_ms, by_operators, compile_ms, transfers, trace }) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(trace)], { type: "application/json" }));
  const times = kernels.map((kernel, i) => [
    report.kernels[i].nodes.join(", "),
    ms(kernel.ms),
    number(kernel.gflop_per_s),
    number(kernel.gb_per_s),
  ]);
  const whyUntimed = timestamps
    ? "they are too quick for this browser's clock"
    : "this device has no timestamp queries";
  const timed = () => [
    text(`The kernels take ${ms(total_ms)}.${coarse ? " This browser rounds timestamps, so these are means." : ""}`),
    chart(
      "By operators",
      by_operators.slice(0, 10).map((total) => [`${total.name} × ${total.calls}`, total.ms, shareOf(total)]),
    ),
    folded("Each kernel", table(["Nodes", "Time", "GFLOP/s", "GB/s"], times)),
  ];
  return [
    ...(total_ms > 0 ? timed() : [text(`Kernels cannot be timed: ${whyUntimed}.`)]),
    chart(
      "Transfers",
      transfers.map((transfer) => [
        `${transfer.upload ? "Upload" : "Read"} ${transfer.name}, ${size(transfer.bytes)}`,
        transfer.ms,
      ]),
    ),
    folded(
      "Compile times",
      chart(
        "By pipeline",
        compile_ms.map((time, i) => [`Pipeline ${i}`, time]),
      ),
    ),
    element("p", {}, element("a", { href, download: "trace.json" }, "Download a trace for Perfetto")),
  ];
}

function benchmark({ times, check, first_ever }) {
  if (!times) return [text(`No times are given, since ${check.summary}.`, "failed")];
  const start = [
    ["Open the device", times.device_ms],
    ["Create the session", times.create_ms],
    ["First run", times.first_run_ms],
  ];
  const steady = [
    ["Median", times.median_ms],
    ["95th percentile", times.p95_ms],
    ["Upload and submit", times.submit_ms],
  ];
  return [
    text(`${perRun(times)}, until the outputs are read back. The first and the last run were right.`),
    chart(`Cold start: ${ms(times.cold_start_ms)}${first_ever ? ", the first ever for this model here" : ""}`, start),
    chart(`${times.runs} steady runs`, steady),
  ];
}

function asText(request, { verify, benchmark: { times, check }, profile, report }) {
  const list = (title, lines) => (lines.length > 0 ? ["", `${title}:`, ...lines.map((line) => `  ${line}`)] : []);
  const notes = (all) => all.map(({ node, reason }) => `${node}: ${reason}`);
  const output = (one) => [`${one.name} ${one.type}: error ${errorOf(one)}`, oddities(one)].filter(Boolean).join(", ");
  return [
    `Kiln's check of ${request.model.name} (${size(request.model.size)})`,
    verdict(verify, request),
    `Device: ${describeDevice(report)}`,
    `Browser: ${navigator.userAgent}`,
    times
      ? `Time: ${perRun(times)} (median of ${times.runs}), ${ms(times.cold_start_ms)} to the first result`
      : `Time: not given, since ${check.summary}`,
    `Kernels: ${report.kernels.length}. Peak memory: ${size(report.memory.peak)}`,
    ...list("Outputs", verify.outputs.map(output)),
    ...list(
      "By operators",
      profile.by_operators
        .filter((total) => total.ms > 0)
        .map((total) => `${total.name} × ${total.calls}: ${shareOf(total)}`),
    ),
    ...list("Nodes on the CPU", notes(report.host_nodes)),
    ...list("Waits for the GPU", notes(report.read_backs)),
    "",
  ].join("\n");
}

/** The sections for the results of a request to the worker. */
export function resultViews(request, results) {
  const section = (id, title, views) => element("section", { id }, element("h2", {}, title), ...views);
  return [
    section("verify", "Verdict", verify(results.verify, request)),
    section("benchmark", "Benchmark", benchmark(results.benchmark)),
    section("profile", "Profile", profile(results.profile)),
    section("plan", "What ran it", plan(results.report)),
    section("report", "Report", reportView(asText(request, results), "kiln-check.txt")),
  ];
}
