// transformers.js in Node with its defaults, and then in 8 bits, on the models in the folder that it is given.
import { env, pipeline } from "@huggingface/transformers";

Object.assign(env, { allowRemoteModels: false, localModelPath: process.argv[2] });

async function embeddingWith(options) {
  const embed = await pipeline("feature-extraction", "all-MiniLM-L6-v2", options);
  const { data } = await embed("A kiln fires clay.", { pooling: "mean", normalize: true });
  return { values: [...data], backend: embed.model.sessions.model.report?.().backend };
}

console.log(JSON.stringify({ float32: await embeddingWith({}), q8: await embeddingWith({ dtype: "q8" }) }));
