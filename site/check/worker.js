// Reads a model and checks it off the page's thread, since the CPU takes long over a large one.
import { framesFor } from "./inputs.js";
import { benchmark, forgetShaders, Session } from "../kiln/index.js";
import { servePage } from "../serve_page.js";

async function declarations({ model, externalData }) {
  // The reference back end compiles nothing.
  const { inputs, outputs } = await Session.load(model, { externalData, backend: "reference" });
  return { inputs, outputs };
}

async function check({ model, externalData, backend, inputs, state }, say) {
  const options = { externalData, backend };
  const trial = { state, frames: framesFor(inputs) };
  // Or it would compile the shaders of the model before while this one is timed.
  await forgetShaders();
  // The benchmark comes first, while the shaders have not yet been compiled.
  const measured = await benchmark(model, { session: options, trial });
  say("Profiling…");
  const session = await Session.load(model, options);
  const profile = await session.profile(trial);
  say("Verifying…");
  return { verify: await session.verify(trial), benchmark: measured, profile, report: measured.report };
}

servePage((request, say) => (request.inputs ? check(request, say) : declarations(request)));
