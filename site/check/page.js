import { showForm } from "./form.js";
import { describeInputs, resultViews } from "./views.js";
import { download } from "../download.js";
import { onFiles, reportView } from "../files.js";
import { inWorker, jobsWith } from "../jobs.js";
import { selfTest } from "./self_test.js";
import { backend, byId, meter } from "../shell.js";

const start = jobsWith(byId("stop"), byId("status"));
const startSelfTest = jobsWith(byId("stop-self-test"), byId("tested"));
/** The model's files as its worker takes them, and its form. */
let chosen, form;

function forgetModel() {
  byId("results").replaceChildren();
  byId("settings").hidden = true;
}

async function check(signal, say) {
  byId("results").replaceChildren();
  const trial = form.read();
  const request = { ...chosen, ...trial, backend: await backend };
  say("Compiling and timing…");
  const results = await inWorker("check/worker.js", request, signal, say).catch((error) => {
    const tried = `${request.model.name} did not run with ${describeInputs(trial)}`;
    const hint = form.needsAnswers ? "\nIf it needs other sizes or values, change them and check again." : "";
    throw new Error(`${tried}.${hint}\nThe reason: ${error.message}`, { cause: error });
  });
  byId("results").replaceChildren(...resultViews(request, results));
  byId("verify").scrollIntoView({ block: "nearest" });
}

/** `sizes` fills in the form's field of that name. */
async function open(files, signal, say, sizes = "") {
  forgetModel();
  const model = files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];
  chosen = { model, externalData: Object.fromEntries(files.map((file) => [file.name, file])) };
  meter("model", model.name);
  say("Reading the model…");
  const declared = await inWorker("check/worker.js", chosen, signal).catch((error) => {
    throw new Error(`Cannot load ${model.name}: ${error.message}`, { cause: error });
  });
  form = showForm(declared);
  byId("settings").sizes.value = sizes;
  if (sizes || !form.needsAnswers) return check(signal, say);
  byId("inputs").querySelector("input").focus();
  return "This model leaves sizes or values open. Fill them in, and press Check.";
}

onFiles((files) => start((signal, say) => open(files, signal, say)));
byId("settings").onsubmit = (event) => {
  event.preventDefault();
  start(check);
};
byId("example").onclick = () =>
  start(async (signal, say) => {
    forgetModel();
    say("Downloading the example…");
    const example = await (await download("models/edges.onnx", { signal })).blob();
    return open([new File([example], "edges.onnx")], signal, say, "height=180 width=320");
  });
byId("self-test").onclick = () =>
  startSelfTest(async (signal, say) => {
    byId("outcome").replaceChildren();
    byId("outcome").append(...reportView(await selfTest(signal, say), "kiln-self-test.txt"));
  });
