// Scores passages by how like a query they are in meaning.
import { serve } from "./worker.js";
import { dot, pipeline } from "../transformers.js";

serve(async (name, options) => {
  const extractor = await pipeline("feature-extraction", name, options);
  const embed = async (text) => (await extractor(text, { pooling: "mean", normalize: true })).data;
  const index = new Map();
  return async ({ query, passages }, onRead) => {
    for (const [i, passage] of passages.entries()) {
      if (index.has(passage)) continue;
      onRead(i);
      index.set(passage, await embed(passage));
    }
    const start = performance.now();
    const wanted = await embed(query);
    return { ms: performance.now() - start, scores: passages.map((passage) => dot(index.get(passage), wanted)) };
  };
});
