// Runs the four checks off the page's thread, since the CPU takes long over a large model.
import { benchmark, forgetShaders, Session } from "./kiln/index.js";

async function check({ model, externalData, dimensions, state }) {
  const tell = (part, result) => postMessage({ part, result });
  const [options, trial] = [{ externalData, dimensions }, { state }];
  // Or it would compile the shaders of the model before while this one is timed.
  await forgetShaders();
  // The benchmark comes first, while the shaders have not yet been compiled.
  const measured = await benchmark(model, { session: options, trial });
  tell("report", measured.report);
  tell("benchmark", measured);
  const session = await Session.load(model, options);
  tell("profile", await session.profile(trial));
  tell("verify", await session.verify(trial));
}

onmessage = ({ data }) =>
  check(data).then(
    () => postMessage({}),
    (error) => postMessage({ error: error.message }),
  );
