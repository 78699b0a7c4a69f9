import { lengthOf, Playback, speedOf, wavOf } from "./audio.js";
import { offer, onSubmit, say } from "./page.js";
import { RemoteModel } from "./remote.js";
import { byId, meter, row } from "../shell.js";

/** Kokoro's samples in a second. */
const RATE = 24000;

const [ask, player, save] = [byId("ask"), byId("player"), byId("save")];

function clear() {
  byId("results").replaceChildren();
  byId("recording").hidden = true;
  player.pause();
  URL.revokeObjectURL(save.href);
}

/** Plays each sentence as it comes. What has come before a stop or an error can be saved too. */
async function speak(speaker, request, playback, signal) {
  const chunks = [];
  const start = performance.now();
  const onSound = ({ text, samples }) => {
    const [working, seconds] = [(performance.now() - start) / 1000, samples.length / RATE];
    if (chunks.push(samples) === 1) meter("first sound", `${working.toFixed(2)} s`);
    meter("speed", speedOf(lengthOf(chunks) / RATE, working));
    byId("results").append(row(`${seconds.toFixed(1)} s`, text));
    playback.add(samples, RATE);
  };
  try {
    await speaker.run(request, signal, onSound);
  } finally {
    if (chunks.length > 0) player.src = save.href = URL.createObjectURL(wavOf(chunks, RATE));
    byId("recording").hidden = chunks.length === 0;
  }
}

offer({ load: RemoteModel.loader("hub/speak_worker.js"), clear });

onSubmit(ask, async (model, signal) => {
  const request = { text: ask.text.value.trim(), voice: ask.voice.value };
  if (!request.text) throw new Error("There is nothing to say. Write some text first.");
  const playback = new Playback();
  signal.addEventListener("abort", () => playback.close());
  const speaker = await model();
  say("Speaking…");
  await speak(speaker, request, playback, signal);
  say("Playing…");
  // The player takes over, so that two voices never speak at once.
  await Promise.race([playback.finished(), new Promise((resolve) => (player.onplay = resolve))]);
});
