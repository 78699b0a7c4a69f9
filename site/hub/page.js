// What the pages that load a model from the Hugging Face Hub share: the model's form, a status, and Stop.
import { attempt, backend, byId, element } from "../shell.js";

const [loader, stop] = [byId("loader"), byId("stop")];
const { model: nameField, dtype: dtypeField } = loader;
/** The page's part, as `offer` got it. */
let page;
/** The model, and the choice that it came from. */
let loaded;
/** What presses of Stop do, the next one last. It is empty between actions. */
let stops = [];

export const say = (status) => (byId("status").textContent = status);

const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

/** `files` has the bytes `loaded` of each, and their `total` where that is known. */
function showFiles(files) {
  const lines = Object.entries(files).map(([file, { loaded, total }]) => {
    const bar = element("progress", total ? { max: total, value: loaded } : {});
    return element("label", {}, `${file}, ${megabytes(total || loaded)}`, bar);
  });
  byId("progress").replaceChildren(...lines);
  const total = Object.values(files).reduce((sum, { total }) => sum + total, 0);
  const isWhole = Object.values(files).every(({ loaded, total }) => loaded >= total);
  const status = isWhole ? "Compiling…" : `Loading${total ? ` ${megabytes(total)}` : ""}…`;
  // A screen reader would say it again.
  if (status !== byId("status").textContent) say(status);
}

function showSize() {
  const { size } = dtypeField.selectedOptions[0].dataset;
  const isKnown = size && nameField.value.trim() === nameField.defaultValue;
  byId("size").textContent = `The first use downloads ${isKnown ? size : "the model"}, which the browser keeps.`;
}

function release() {
  loaded?.model.release();
  loaded = undefined;
}

/** Gives the model that the form names, and loads it unless it is there. */
async function chosenModel(signal) {
  await choosing;
  const [name, dtype] = [nameField.value.trim(), dtypeField.value];
  if (loaded?.name === name && loaded.dtype === dtype && !loaded.model.isReleased) return loaded.model;
  release();
  if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(name)) throw new Error(`Expected a model's name as owner/name, got "${name}".`);
  const hub = new URLSearchParams(location.search).get("hub") ?? "https://huggingface.co";
  say(`Waiting for ${hub}…`);
  stop.textContent = "Cancel";
  try {
    const model = await page.load({ name, dtype, hub, backend: await backend }, signal, showFiles);
    loaded = { name, dtype, model };
    return model;
  } catch (error) {
    throw new Error(`Cannot load ${name}: ${error.message}`, { cause: error });
  } finally {
    stop.textContent = "Stop";
    byId("progress").replaceChildren();
  }
}

/** A button that is `disabled` would lose the keyboard's focus. */
function showButtons() {
  for (const button of document.querySelectorAll("main button")) {
    button.ariaDisabled = String((button === stop) === (stops.length === 0));
  }
}

/**
 * Runs `action`, unless another is under way. It gets a function that gives the model, and a signal that Stop aborts.
 * What it returns is the last status.
 */
export async function act(action) {
  if (stops.length > 0) return;
  const controller = new AbortController();
  const { signal } = controller;
  stops = [() => controller.abort()];
  showButtons();
  page.clear?.();
  for (const value of byId("meter").querySelectorAll(":scope > :not([title=adapter])")) value.remove();
  byId("status").scrollIntoView({ block: "nearest" });
  await attempt(async () => {
    try {
      say((await action(() => chosenModel(signal), signal)) ?? "Done.");
    } catch (error) {
      say(signal.aborted ? "Stopped." : "");
      if (!signal.aborted) throw error;
    }
  });
  // Whatever the action has left running ends with it.
  controller.abort();
  stops = [];
  showButtons();
}

/** Within an action: the next press of Stop calls `finish`, and only the one after it aborts. */
export const finishOnStop = (finish) => stops.push(finish);

/** Makes `form` start `action`, as `act` does. */
export function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    act(action);
  };
}

/**
 * `load(choice, signal, onFiles)` gives a model that has `release()`. `clear()` takes the last results off the page.
 */
export const offer = (parts) => (page = parts);

stop.onclick = () => (stops.length > 1 ? stops.pop() : stops[0])?.();
loader.oninput = showSize;
onSubmit(loader, async (model) => {
  release();
  await model();
  return "Ready.";
});
showButtons();
const choosing = backend.then((name) => {
  dtypeField.value = dtypeField.dataset[name];
  showSize();
});
