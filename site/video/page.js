import { loadEffect } from "./effect.js";
import { onFiles } from "../files.js";
import { framesOf, openCamera, openFile } from "./footage.js";
import { jobsWith, unlessAborted } from "../jobs.js";
import { byId, forgetFrameTimes, meter, row, timed } from "../shell.js";

const RANGES = {
  "Input from 0 to 1": {},
  "Input from −1 to 1": { mean: 0.5, deviation: 0.5 },
  "Input from 0 to 255": { scale: 1 },
  "ImageNet's mean and deviation": { mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] },
};

/** The visitor's model, if they have opened one, and the effect that was made of it or of the built-in filter. */
let model, effect;
/** The open source's name, a promise of it, and what closes it. */
let footage;
/** Settles when the latest job is done with the effect and the canvas. */
let showing = Promise.resolve();
// A camera stays on after an error, for the next model.
const start = jobsWith(byId("stop"), byId("status"), () => footage);

function outline([left, top, right, bottom]) {
  const rectangle = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  for (const [name, fraction] of Object.entries({ x: left, y: top, width: right - left, height: bottom - top })) {
    rectangle.setAttribute(name, `${100 * fraction}%`);
  }
  return rectangle;
}

/** Without a `kind` of result, there is no picture. */
function present({ kind, boxes = [], classes = [] }) {
  byId("view").hidden = !kind;
  byId("empty").hidden = Boolean(kind);
  byId("boxes").replaceChildren(...boxes.map(outline));
  byId("classes").replaceChildren(...classes.map(([number, score]) => row(score.toFixed(2), `class ${number}`)));
  meter("result", kind ?? "none");
}

async function show(signal, say) {
  signal.throwIfAborted();
  present({});
  forgetFrameTimes();
  const range = RANGES[byId("range").value];
  if (!effect || effect.model !== model || effect.range !== range) {
    say("Loading the model…");
    effect?.release();
    effect = undefined;
    effect = await loadEffect(model, range, signal);
  }
  if (!footage) return "The model is ready.";
  const { name, opening } = footage;
  say(`Waiting for ${name}…`);
  const source = await unlessAborted(opening, signal).catch((error) => {
    if (!signal.aborted) close();
    throw error;
  });
  say(`Showing ${name}.`);
  for await (const frame of framesOf(source, signal)) {
    await timed(async () => present(await effect.show(byId("view"), frame, signal)));
  }
  return `Showing ${name}.`;
}

function restart() {
  meter("model", model?.name ?? "edge filter");
  byId("built-in").hidden = !model;
  start((signal, say) => {
    const next = () => show(signal, say);
    return (showing = showing.then(next, next));
  });
}

function close() {
  footage?.closer.abort();
  footage = undefined;
}

function open(name, opener) {
  close();
  const closer = new AbortController();
  footage = { name, closer, opening: opener(closer.signal) };
  // `show` reports a failure, once the model has loaded.
  footage.opening.catch(() => {});
}

byId("range").append(...Object.keys(RANGES).map((name) => new Option(name)));
byId("range").onchange = restart;
byId("camera").onclick = () => {
  open("the camera", openCamera);
  restart();
};
byId("built-in").onclick = () => {
  model = undefined;
  byId("range").selectedIndex = 0;
  restart();
};
byId("stop").onclick = () => {
  close();
  start(async () => {
    await showing.catch(() => {});
    present({});
    return "Stopped.";
  });
};
onFiles((files) => {
  for (const file of files) {
    if (/\.onnx$/i.test(file.name)) model = file;
    else open(file.name, (signal) => openFile(file, signal));
  }
  restart();
});
