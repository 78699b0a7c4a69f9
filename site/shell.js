// What every page has: the navigation, a line of measurements, and a place for errors.
import { defaultDevice } from "./kiln/index.js";

const PAGES = {
  "index.html": "Shader",
  "video.html": "Video",
  "search.html": "Search",
  "chat.html": "Chat",
  "check.html": "Check",
  "measure.html": "Measure",
};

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

/** Runs `action`, and shows on the page why it failed, if it does. */
export async function attempt(action) {
  byId("problem").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("problem"), { hidden: false, textContent: error.message });
  }
}

const frameTimes = [];

/** Runs `frame`, and shows the median time of the latest frames, each counted until the GPU is done. */
export async function timed(frame) {
  const { queue } = await defaultDevice();
  const start = performance.now();
  await frame();
  const done = queue.onSubmittedWorkDone();
  // Without a submit, Firefox takes up to 100 ms to notice that nothing is left.
  queue.submit([]);
  await done;
  if (frameTimes.push(performance.now() - start) > 30) frameTimes.shift();
  meter("frame", `${frameTimes.toSorted((a, b) => a - b)[(frameTimes.length - 1) >> 1].toFixed(1)} ms`);
}

const here = location.pathname.split("/").at(-1) || "index.html";
const links = Object.entries(PAGES).map(([href, name]) =>
  element("a", { href, ariaCurrent: href === here ? "page" : null }, name),
);
document.body.prepend(element("nav", {}, element("b", {}, "Kiln"), ...links));

attempt(async () => {
  const { vendor, architecture, description, isFallbackAdapter } = (await defaultDevice()).adapterInfo;
  const name = description || `${vendor} ${architecture}`.trim() || "unnamed adapter";
  meter("adapter", `${name}${isFallbackAdapter ? " (software)" : ""}`);
});
