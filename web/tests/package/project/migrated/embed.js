// transformers.js in Node with its defaults, on the models in the folder that it is given.
import { env, pipeline } from "@huggingface/transformers";

Object.assign(env, { allowRemoteModels: false, localModelPath: process.argv[2] });
const embed = await pipeline("feature-extraction", "all-MiniLM-L6-v2");
const { data } = await embed("A kiln fires clay.", { pooling: "mean", normalize: true });
console.log(JSON.stringify({ embedding: [...data], backend: embed.model.sessions.model.report?.().backend }));
