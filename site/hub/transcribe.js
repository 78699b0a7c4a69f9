import { decode, speedOf } from "./audio.js";
import { record } from "./microphone.js";
import { act, finishOnStop, offer, say } from "./page.js";
import { RemoteModel } from "./remote.js";
import { byId, meter, row } from "../shell.js";

/** Whisper hears 30 seconds at a time, at 16 kHz. */
const [WINDOW_SECONDS, RATE] = [30, 16000];
const PAUSE_SAMPLES = RATE / 5;

const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/** All of the samples if they fit the window. Otherwise those up to the quietest moment of its last third. */
function firstPiece(samples) {
  const most = WINDOW_SECONDS * RATE;
  if (samples.length <= most) return samples.slice();
  let [quietest, cut] = [Infinity, most];
  for (let end = most; end > (most * 2) / 3; end -= PAUSE_SAMPLES / 2) {
    const loudness = Math.hypot(...samples.subarray(end - PAUSE_SAMPLES, end));
    if (loudness < quietest) [quietest, cut] = [loudness, end - PAUSE_SAMPLES / 2];
  }
  return samples.slice(0, cut);
}

/**
 * `source.read(seconds)` gives up to so much of the sound, and whether it `hasEnded`. `source.drop(seconds)` forgets
 * its start. A piece that is still growing is heard again, and its line rewritten.
 */
async function transcribe(whisper, source, signal) {
  const language = byId("language").value;
  let [start, heard, working, line] = [0, 0, 0];
  for (;;) {
    const { samples, hasEnded } = await source.read(WINDOW_SECONDS + 1);
    const piece = firstPiece(samples);
    const seconds = piece.length / RATE;
    line ??= byId("results").appendChild(row(clock(start), "")).lastChild;
    const show = (text) => (line.textContent = text.trim());
    const began = performance.now();
    const onText = (text) => text.length > line.textContent.length && show(text);
    show(await whisper.run({ samples: piece, language }, signal, onText));
    working += (performance.now() - began) / 1000;
    heard += seconds;
    meter("sound", `${(start + seconds).toFixed(1)} s`);
    meter("speed", speedOf(heard, working));
    if (piece.length < samples.length) {
      source.drop(seconds);
      [start, line] = [start + seconds, undefined];
    } else if (hasEnded) return;
  }
}

async function fromFile(file, model, signal) {
  say(`Reading ${file.name}…`);
  let rest = await decode(file, RATE).catch((error) => {
    throw new Error(`Cannot read ${file.name}: expected sound that this browser can play. ${error.message}`);
  });
  const whisper = await model();
  say(`Transcribing ${file.name}, ${clock(rest.length / RATE)} long…`);
  const source = {
    read: (seconds) => ({ samples: rest.subarray(0, seconds * RATE), hasEnded: true }),
    drop: (seconds) => (rest = rest.subarray(Math.round(seconds * RATE))),
  };
  await transcribe(whisper, source, signal);
}

async function fromMicrophone(model, signal) {
  const whisper = await model();
  say("Waiting for the microphone…");
  const recording = new AbortController();
  const source = await record(RATE, AbortSignal.any([signal, recording.signal]));
  say("Listening. Stop ends the recording.");
  finishOnStop(() => {
    recording.abort();
    say("Transcribing the last words…");
  });
  await transcribe(whisper, source, signal);
}

offer({ load: RemoteModel.loader("hub/transcribe_worker.js"), clear: () => byId("results").replaceChildren() });

byId("record").onclick = () => act(fromMicrophone);
byId("choose").onclick = ({ target }) => target.ariaDisabled === "true" || byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files;
  // Otherwise the same file would not be a change.
  target.value = "";
  act((model, signal) => fromFile(file, model, signal));
};

const names = new Intl.DisplayNames("en", { type: "language" });
const codes = "en ar zh nl fr de hi id it ja ko pl pt ru es sv tr uk vi".split(" ");
byId("language").append(...codes.map((code) => new Option(names.of(code), code)));
