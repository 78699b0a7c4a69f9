// What every page has: the navigation, the choice of back end, a line of measurements, and a place for errors.
import { defaultDevice } from "./kiln/index.js";

const PAGES = {
  "index.html": "Home",
  "video.html": "Video",
  "transcribe.html": "Transcribe",
  "speak.html": "Speak",
  "search.html": "Search",
  "chat.html": "Chat",
  "check.html": "Check",
  "measure.html": "Measure",
  "manual/": "Manual",
};

const opening = defaultDevice();

/** Resolves to "gpu", or to "cpu" where the browser has no WebGPU or no adapter. */
export const backend = opening.then(
  () => "gpu",
  () => "cpu",
);

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** An item for a list of the class "rows". */
export const row = (label, text) => element("li", {}, element("b", {}, label), element("span", {}, text));

/** Shows a named value on the page's line of measurements. */
export function meter(name, value) {
  const line = byId("meter");
  const known = [...line.children].find((span) => span.title === name);
  (known ?? line.appendChild(element("span", { title: name }))).replaceChildren(`${name} `, element("b", {}, value));
}

/** Runs `action`, and brings into view why it failed, if it does. */
export async function attempt(action) {
  byId("problem").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("problem"), { hidden: false, textContent: error.message });
    byId("problem").scrollIntoView({ block: "nearest" });
  }
}

async function gpuDone() {
  const { queue } = await defaultDevice();
  const done = queue.onSubmittedWorkDone();
  // Without a submit, Firefox takes up to 100 ms to notice that nothing is left.
  queue.submit([]);
  await done;
}

const frameTimes = [];

/** For when the frames to come are of another kind. */
export const forgetFrameTimes = () => frameTimes.splice(0);

/** Runs `frame`, and shows the median time of the latest frames, each counted until the GPU is done. */
export async function timed(frame) {
  const isOnGpu = (await backend) === "gpu";
  const start = performance.now();
  await frame();
  if (isOnGpu) await gpuDone();
  if (frameTimes.push(performance.now() - start) > 30) frameTimes.shift();
  meter("frame", `${frameTimes.toSorted((a, b) => a - b)[(frameTimes.length - 1) >> 1].toFixed(1)} ms`);
}

function showAdapter({ adapterInfo: { vendor, architecture, description, isFallbackAdapter } }) {
  const name = description || `${vendor} ${architecture}`.trim() || "unnamed adapter";
  meter("adapter", `${name}${isFallbackAdapter ? " (software)" : ""}`);
}

function whyNoGpu() {
  if (!isSecureContext) return "browsers offer WebGPU only over HTTPS, or on localhost";
  return navigator.gpu ? "this browser's WebGPU offers no usable GPU" : "this browser has no WebGPU";
}

function showCpu() {
  const notice = element(
    "p",
    { id: "on-cpu", role: "status" },
    element("b", {}, "Running on the CPU"),
    `, since ${whyNoGpu()}. `,
    element("a", { href: "manual/reference/browsers.html" }, "Browsers"),
  );
  header.after(notice);
}

const here = location.pathname.split("/").at(-1) || "index.html";
const links = Object.entries(PAGES).map(([href, name]) =>
  element("a", { href, ariaCurrent: href === here ? "page" : null }, name),
);
const header = element(
  "header",
  {},
  element("a", { href: "#main", className: "skip" }, "Skip to the content"),
  element("b", {}, element("img", { src: "icon.svg", alt: "" }), "Kiln"),
  element("nav", {}, ...links),
);
document.querySelector("main").id = "main";
document.body.prepend(header);
opening.then(showAdapter, showCpu);
