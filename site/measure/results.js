// What the Measure page makes of its measurements. A row is { title, kiln, ort }, with each once it has been measured.

/** The relative L2 distance from the expected answer, as for the float32 workloads of the benchmarks. */
const MOST_ERROR = 1e-4;

const errorOf = ({ error, later_error }) => Math.max(error, later_error);
const number = (value) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
export const times = (ratio) => `${ratio.toPrecision(ratio < 1 ? 2 : 3)}×`;

/** Why a measurement's time does not count, if it does not. */
export function faultOf(measured) {
  if (measured.failure !== undefined) return `failed: ${measured.failure}`;
  if (!(errorOf(measured) <= MOST_ERROR)) return `wrong answer, with an error of ${errorOf(measured).toExponential(1)}`;
  if (measured.steady_ms === 0) return "too quick for this browser's clock";
}

/** Of two measurements of one runtime, the quicker that is right, or else the first. */
export const better = (first, second) =>
  !faultOf(second) && (faultOf(first) || second.steady_ms < first.steady_ms) ? second : first;

export const describe = (measured) => faultOf(measured) ?? `${number(measured.steady_ms)} ms`;

export const ratioOf = ({ kiln, ort }) =>
  kiln && ort && !faultOf(kiln) && !faultOf(ort) ? ort.steady_ms / kiln.steady_ms : undefined;

export function summary(rows) {
  const ratios = rows.map(ratioOf).filter(Boolean);
  if (ratios.length === 0) return "No workload has a right answer from both runtimes.";
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  return `Kiln runs at ${times(mean)} the speed of onnxruntime-web: the geometric mean of ${ratios.length} of ${rows.length} workloads.`;
}

/** What any measurement of that runtime says of it. */
export const known = (rows, runtime, fact) => rows.map((row) => row[runtime]?.[fact]).find(Boolean) ?? "unknown";

function details(measured) {
  if (!measured) return "not measured";
  if (faultOf(measured)) return faultOf(measured);
  const { runs, capture, create_ms, first_ms } = measured;
  const start = `first result after ${number(create_ms + first_ms)} ms`;
  const error = `error ${errorOf(measured).toExponential(1)}`;
  return `${describe(measured)} (${runs} runs${capture ? ", graph capture" : ""}), ${start}, ${error}`;
}

export function report(rows) {
  const onAdapter = (runtime) => `on ${known(rows, runtime, "adapter")}`;
  return [
    summary(rows),
    `Kiln: profile ${known(rows, "kiln", "profile")}, ${onAdapter("kiln")}`,
    `onnxruntime-web: version ${known(rows, "ort", "version")}, ${onAdapter("ort")}`,
    `Browser: ${navigator.userAgent}`,
    ...rows.flatMap((row) => [
      "",
      `${row.title}: ${ratioOf(row) ? times(ratioOf(row)) : "no ratio"}`,
      `  Kiln: ${details(row.kiln)}`,
      `  onnxruntime-web: ${details(row.ort)}`,
    ]),
    "",
  ].join("\n");
}
