import { offer } from "./hub.js";
import { byId, meter, row } from "./shell.js";

/** For each pipeline, the embeddings of the passages that it has seen. */
const indexes = new WeakMap();

offer("feature-extraction", async (extractor, query) => {
  const embed = async (text) => (await extractor(text, { pooling: "mean", normalize: true })).data;
  const index = indexes.get(extractor) ?? indexes.set(extractor, new Map()).get(extractor);
  const passages = byId("passages")
    .value.split("\n")
    .filter((line) => line.trim());
  for (const passage of passages) if (!index.has(passage)) index.set(passage, await embed(passage));

  const start = performance.now();
  const wanted = await embed(query);
  meter("query", `${(performance.now() - start).toFixed(1)} ms`);
  const likeness = (passage) => index.get(passage).reduce((sum, value, i) => sum + value * wanted[i], 0);
  const ranked = passages.map((passage) => [likeness(passage), passage]).sort(([a], [b]) => b - a);
  byId("results").replaceChildren(...ranked.slice(0, 5).map(([score, passage]) => row(score.toFixed(2), passage)));
});
