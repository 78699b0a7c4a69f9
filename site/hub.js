// The forms of a page that loads a model by name through transformers.js, which its import map puts on Kiln.
import { attempt, byId, element } from "./shell.js";
import { env, pipeline } from "./transformers.js";

env.allowLocalModels = false;

function progressBars() {
  const bars = new Map();
  byId("progress").replaceChildren();
  return ({ status, file, progress }) => {
    if (status !== "progress") return;
    if (!bars.has(file)) {
      bars.set(file, element("progress", { max: 100 }));
      byId("progress").append(element("label", {}, file, bars.get(file)));
    }
    bars.get(file).value = progress;
  };
}

/** Calls `answer` with the loaded pipeline and the text, each time that the visitor asks. */
export function offer(task, answer) {
  const [loader, ask] = [byId("loader"), byId("ask")];
  const [loadButton, askButton] = [loader, ask].map((form) => form.querySelector("button"));
  let loaded;
  const onSubmit = (action) => async (event) => {
    event.preventDefault();
    loadButton.disabled = askButton.disabled = true;
    await attempt(action);
    [loadButton.disabled, askButton.disabled] = [false, !loaded];
  };
  loader.onsubmit = onSubmit(async () => {
    await loaded?.dispose();
    loaded = undefined;
    const name = loader.model.value.trim();
    const options = { device: "webgpu", dtype: loader.dtype.value, progress_callback: progressBars() };
    loaded = await pipeline(task, name, options).catch((error) => {
      throw new Error(`Cannot load ${name}: ${error.message}`);
    });
  });
  ask.onsubmit = onSubmit(() => answer(loaded, ask.text.value));
}
