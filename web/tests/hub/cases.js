// What is asked of each model. The same code runs in Node on ONNX Runtime's CPU, and in a page on Kiln.
//
// A case gets `transformers`, `ort`, `device`, the `folder` of the models and `read` for its files. What it returns is
// compared exactly, except that real numbers may differ by `tolerance` times the largest of their list. A `sound` is
// compared by its loudness and its spectrogram.

const FLOAT32 = 1e-4;

/** A case that opens a pipeline, and gives it to `use`. */
function piped(task, model, use, { precision = "fp32", tolerance = FLOAT32, ...rest } = {}) {
  // transformers.js refuses the dtype "fp16" on an adapter without shader-f16. Kiln needs no such feature.
  const file = precision === "fp16" ? { dtype: "fp32", model_file_name: "model_fp16" } : { dtype: precision };
  const run = async (host) =>
    use(await host.transformers.pipeline(task, model, { device: host.device, ...file }), host);
  return { task, model, precision, tolerance, run, ...rest };
}

async function embed(extractor) {
  const sentences = ["A kiln fires clay.", "Ovens bake."];
  return { embeddings: [...(await extractor(sentences, { pooling: "mean", normalize: true })).data] };
}

async function answer(answerer) {
  const { answer, score } = await answerer("What fires clay?", "A kiln fires clay, and an oven bakes bread.");
  return { text: answer, scores: [score] };
}

const photograph = ({ transformers, folder }) => transformers.RawImage.read(`${folder}/cat.png`);

async function classify(classifier, host) {
  const classes = await classifier(await photograph(host), { top_k: 3 });
  return { text: classes.map(({ label }) => label).join("; "), scores: classes.map(({ score }) => score) };
}

async function detect(detector, host) {
  // A page and Node resize images differently.
  detector.processor.image_processor.do_resize = false;
  const found = await detector(await photograph(host), { threshold: 0.5, percentage: true });
  return {
    text: found.map(({ label }) => label).join("; "),
    scores: found.map(({ score }) => score),
    boxes: found.flatMap(({ box }) => Object.values(box)),
  };
}

/** Decodes greedily, and gives the text, its tokens, and the largest logit of each step. */
async function generate(generator, input, key, options) {
  const [tokens, logits] = [[], []];
  const streamer = { put: ([ids]) => tokens.push(...ids.map(String)), end() {} };
  const { model } = generator;
  const forward = model.forward.bind(model);
  model.forward = async (inputs) => {
    const outputs = await forward(inputs);
    logits.push(outputs.logits.data.slice(-outputs.logits.dims.at(-1)).reduce((a, b) => Math.max(a, b)));
    return outputs;
  };
  const [output] = [await generator(input, { max_new_tokens: 6, do_sample: false, streamer, ...options })].flat();
  return { text: output[key], tokens, logits };
}

const translate = (translator) =>
  generate(translator, "translate English to German: The house is small.", "translation_text");
const complete = (generator) => generate(generator, "The capital of France is", "generated_text");

async function transcribe(transcriber, { read }) {
  const audio = new Float32Array((await read("speech.f32")).buffer);
  return generate(transcriber, audio, "text", { language: "en", task: "transcribe" });
}

/** A case that runs one file through the API of onnxruntime-web. */
function direct(model, file, feeds, { describe = (outputs) => outputs, options = {}, ...rest }) {
  async function run(host) {
    const session = await host.ort.InferenceSession.create(`${host.folder}/${model}/${file}`, {
      executionProviders: ["webgpu"],
      ...options,
    });
    const outputs = Object.entries(await session.run(await feeds(host)));
    return describe(Object.fromEntries(outputs.map(([name, { data }]) => [name, Array.from(data, Number)])));
  }
  return { task: "text-to-speech", model, precision: "fp32", tolerance: FLOAT32, run, ...rest };
}

async function piperFeeds({ ort: { Tensor }, read }) {
  const ids = JSON.parse(new TextDecoder().decode(await read("phonemes.json")));
  return {
    input: new Tensor("int64", ids, [1, ids.length]),
    input_lengths: new Tensor("int64", [ids.length]),
    // Noise, speed, and noise in the durations.
    scales: new Tensor("float32", [0, 1, 0]),
  };
}

function kokoroFeeds({ ort: { Tensor } }) {
  const style = new Float32Array(256).map((_, i) => (((i * 37) % 41) - 20) / 100);
  return {
    input_ids: new Tensor("int64", [0, 50, 156, 43, 102, 0], [1, 6]),
    style: new Tensor("float32", style, [1, 256]),
    speed: new Tensor("float32", [2]),
  };
}

/** "The house is small." in the voice af_heart, which has a style for each length of text. */
async function kokoroSentence({ ort: { Tensor }, read }) {
  const { vocab } = JSON.parse(new TextDecoder().decode(await read("kokoro/tokenizer.json"))).model;
  const ids = Array.from("ðə hˈaʊs ɪz smˈɔːl.", (phoneme) => vocab[phoneme]);
  const styles = new Float32Array((await read("af_heart.bin")).buffer);
  return {
    input_ids: new Tensor("int64", [0, ...ids, 0], [1, ids.length + 2]),
    style: new Tensor("float32", styles.slice(ids.length * 256, (ids.length + 1) * 256), [1, 256]),
    speed: new Tensor("float32", [1]),
  };
}

const miniLm = (precision, options) =>
  piped("feature-extraction", "all-MiniLM-L6-v2", embed, { precision, ...options });
// Float16 rounds each step to 11 bits. Dynamic quantisation rounds activations to 8, so that a difference in the last
// place of a float can become a whole step.
const FLOAT16 = { tolerance: 1e-2 };
const DYNAMIC = { tolerance: 5e-2 };
// Where a vocoder's phases follow rounding errors, its samples differ and its sound does not.
const SOUND = { describe: ({ waveform }) => ({ sound: waveform }), tolerance: 8e-2 };

export const CASES = {
  minilm: miniLm("fp32", { quick: true }),
  "minilm-q8": miniLm("q8", { ...DYNAMIC, quick: true }),
  "minilm-int8": miniLm("int8", DYNAMIC),
  "minilm-uint8": miniLm("uint8", DYNAMIC),
  "minilm-fp16": miniLm("fp16", FLOAT16),
  "minilm-q4": miniLm("q4"),
  "minilm-q4f16": miniLm("q4f16", FLOAT16),
  "minilm-bnb4": miniLm("bnb4"),
  distilbert: piped("question-answering", "distilbert-squad", answer),
  vit: piped("image-classification", "vit-base", classify),
  detr: piped("object-detection", "detr-resnet-50", detect),
  t5: piped("translation", "t5-small", translate),
  whisper: piped("automatic-speech-recognition", "whisper-tiny", transcribe),
  smollm: piped("text-generation", "SmolLM2-135M-Instruct", complete),
  "smollm-q4": piped("text-generation", "SmolLM2-135M-Instruct", complete, { precision: "q4" }),
  piper: direct("piper", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", piperFeeds, {
    scope: "The waveform, without noise",
  }),
  kokoro: direct("kokoro", "onnx/model_comparable.onnx", kokoroFeeds, { scope: "The waveform, as below" }),
  "kokoro-unchanged": direct("kokoro", "onnx/model.onnx", kokoroSentence, SOUND),
  "kokoro-unchanged-cpu": direct("kokoro", "onnx/model.onnx", kokoroSentence, {
    ...SOUND,
    options: { executionProviders: ["cpu"] },
    task: "text-to-speech, on the CPU back end",
    quick: true,
  }),
  "kokoro-q8": direct("kokoro", "onnx/model_quantized_spectrum.onnx", kokoroFeeds, {
    ...DYNAMIC,
    precision: "q8",
    scope: "Up to the spectrum",
  }),
};
