import { loadEffect } from "./effect.js";
import { attempt, byId, element, meter, row, timed } from "./shell.js";

const RANGES = {
  "Input from 0 to 1": {},
  "Input from −1 to 1": { mean: 0.5, deviation: 0.5 },
  "Input from 0 to 255": { scale: 1 },
  "ImageNet's mean and deviation": { mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] },
};
const CAMERA_PROBLEMS = {
  NotAllowedError: "Access to the camera was denied. Allow it in the browser's settings for this site, or open a file.",
  NotFoundError: "This device has no camera. Open a file instead.",
  NotReadableError: "Another program is using the camera.",
};

const video = element("video", { muted: true, loop: true, playsInline: true });
let model = "models/edges.onnx";
let effect, source;
let changes = Promise.resolve();
let nextFrame;

function outline([left, top, right, bottom]) {
  const rectangle = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  for (const [name, fraction] of Object.entries({ x: left, y: top, width: right - left, height: bottom - top })) {
    rectangle.setAttribute(name, `${100 * fraction}%`);
  }
  return rectangle;
}

async function showFrame() {
  if (!source) return;
  effect ??= await loadEffect(model, RANGES[byId("range").value]);
  byId("empty").hidden = true;
  byId("view").hidden = false;
  await timed(async () => {
    const { boxes = [], classes = [] } = (await effect.show(byId("view"), source)) ?? {};
    byId("boxes").replaceChildren(...boxes.map(outline));
    byId("classes").replaceChildren(...classes.map(([number, score]) => row(score.toFixed(2), `class ${number}`)));
  });
  if (source === video) nextFrame = video.requestVideoFrameCallback(() => update(() => {}));
}

/** Makes a change between two frames, and shows the next. */
function update(change) {
  changes = changes.then(() =>
    attempt(async () => {
      video.cancelVideoFrameCallback(nextFrame);
      await change();
      await showFrame();
    }),
  );
}

function closeSource() {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  URL.revokeObjectURL(video.src);
  video.srcObject = null;
  video.removeAttribute("src");
  source = undefined;
}

async function play(from) {
  await Object.assign(video, from).play();
  source = video;
}

async function openCamera() {
  if (!navigator.mediaDevices) throw new Error("Browsers offer the camera only over HTTPS, or on localhost.");
  closeSource();
  const srcObject = await navigator.mediaDevices
    .getUserMedia({ video: { width: 1280, height: 720 } })
    .catch((error) => {
      throw new Error(CAMERA_PROBLEMS[error.name] ?? `The camera cannot be opened: ${error.message}`);
    });
  await play({ srcObject });
}

function useModel(file) {
  effect?.release();
  [effect, model] = [undefined, file];
  meter("model", model.name ?? "edge filter");
}

async function openFile(file) {
  if (/\.onnx$/i.test(file.name)) return useModel(file);
  closeSource();
  try {
    if (file.type.startsWith("image/")) source = await createImageBitmap(file);
    else await play({ src: URL.createObjectURL(file) });
  } catch (error) {
    throw new Error(`This browser cannot show ${file.name}: ${error.message}`, { cause: error });
  }
}

function openFiles([...files]) {
  update(async () => {
    for (const file of files) await openFile(file);
  });
}

byId("range").append(...Object.keys(RANGES).map((name) => new Option(name)));
byId("range").onchange = () => update(() => useModel(model));
byId("camera").onclick = () => update(openCamera);
byId("footage").onchange = byId("model").onchange = ({ target }) => openFiles(target.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openFiles(event.dataTransfer.files);
};
