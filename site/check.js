import * as views from "./check_views.js";
import { selfTest } from "./self_test.js";
import { attempt, byId, meter } from "./shell.js";

let files, worker;

/** From "a=1 b=2" in one of the settings. */
function pairsIn(name, convert) {
  const words = byId("settings")
    .elements[name].value.split(/[\s,]+/)
    .filter(Boolean);
  return Object.fromEntries(
    words.map((word) => {
      const [, key, value] = /^(.+)=(.+)$/.exec(word) ?? [];
      if (!key) throw new Error(`${name}: expected pairs such as a=b, got "${word}"`);
      return [key, convert(value)];
    }),
  );
}

function stop(status) {
  worker?.terminate();
  byId("stop").hidden = true;
  meter("status", status);
}

async function check() {
  const model = files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];
  const externalData = Object.fromEntries(files.map((file) => [file.name, file]));
  const request = { model, externalData, dimensions: pairsIn("dimensions", Number), state: pairsIn("state", String) };
  meter("model", model.name);
  stop("checking");
  for (const part of Object.keys(views)) byId(part).hidden = true;
  byId("stop").hidden = byId("again").disabled = false;
  worker = new Worker("check_worker.js", { type: "module" });
  worker.postMessage(request);
  const error = await new Promise((resolve) => {
    worker.onerror = () => resolve("The checks stopped: their worker failed.");
    worker.onmessage = ({ data: { part, result, error } }) => {
      if (!part) return resolve(error);
      byId(part).lastElementChild.replaceChildren(...views[part](result));
      byId(part).hidden = false;
    };
  });
  stop(error ? "failed" : "done");
  if (error) throw new Error(error);
}

function choose(chosen) {
  if (chosen.length === 0) return;
  files = [...chosen];
  attempt(check);
}

byId("files").onchange = ({ target }) => choose(target.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  choose(event.dataTransfer.files);
};
byId("settings").onsubmit = (event) => {
  event.preventDefault();
  attempt(check);
};
byId("stop").onclick = () => stop("stopped");
byId("example").onclick = () =>
  attempt(async () => {
    byId("settings").reset();
    byId("settings").elements.dimensions.value = "height=360 width=640";
    choose([new File([await (await fetch("models/edges.onnx")).blob()], "edges.onnx")]);
  });

byId("self-test").onclick = async ({ target }) => {
  target.disabled = true;
  await attempt(async () => {
    const report = await selfTest((value, max) => Object.assign(byId("tested"), { hidden: false, max, value }));
    Object.assign(byId("outcome"), { hidden: false, value: report });
    byId("copy").hidden = false;
  });
  target.disabled = false;
};
byId("copy").onclick = () => attempt(() => navigator.clipboard.writeText(byId("outcome").value));
