// Wrong inputs to published models. Each must be refused with a message that matches, before anything compiles.

const zeros = (Tensor, type, dims) => new Tensor(type, Array(dims.reduce((a, b) => a * b)).fill(0), dims);

/** Zeros for each input. `sizeOf` gives its dynamic dimensions, and `shapes` whole shapes by name. */
function feedsFor(session, Tensor, sizeOf, shapes = {}) {
  const feed = ({ name, type, shape }) => {
    if (name === "use_cache_branch") return new Tensor("bool", [true]);
    const dims = shape.map((size) => (typeof size === "number" ? size : sizeOf(size)));
    return zeros(Tensor, type, shapes[name] ?? dims);
  };
  return Object.fromEntries(session.inputMetadata.map((input) => [input.name, feed(input)]));
}

const sentence = (length) => (name) => (name === "batch_size" ? 1 : length);
const token = (past) => (name) => (/past_decoder/.test(name) ? past : /encoder/.test(name) ? 4 : 1);
const CACHE = "past_key_values.1.decoder.key";

const ATTEMPTS = {
  "all-MiniLM-L6-v2/onnx/model.onnx": [
    [/too long for the model: .* needs 513 entries of a table that has 512/, sentence(513)],
  ],
  "whisper-tiny/onnx/decoder_model_merged.onnx": [
    [/too long for the model: .* needs 449 entries of a table that has 448/, token(448)],
    [
      /^input "past_key_values.1.decoder.key": expected .*, got float32\[1,3,6,64\]/,
      token(3),
      { [CACHE]: [1, 3, 6, 64] },
    ],
    [
      /"past_decoder_sequence_length" is 3 in .* but 2 in input "past_key_values.1.decoder.key"/,
      token(3),
      { [CACHE]: [1, 6, 2, 64] },
    ],
    [/"batch_size" is 1 in .* but 2 in input "past_key_values.1.decoder.key"/, token(3), { [CACHE]: [2, 6, 3, 64] }],
  ],
};

export default async function () {
  const { InferenceSession, Tensor } = await import("/kiln/ort.js");
  const faults = [];
  for (const [file, attempts] of Object.entries(ATTEMPTS)) {
    const session = await InferenceSession.create(`/models/${file}`, { executionProviders: ["webgpu"] });
    for (const [pattern, ...sizes] of attempts) {
      const message = await session.run(feedsFor(session, Tensor, ...sizes)).then(
        () => "no error",
        (error) => error.message,
      );
      if (!pattern.test(message)) faults.push(`${file}: expected ${pattern}, got: ${message}`);
    }
  }
  return { faults };
}
