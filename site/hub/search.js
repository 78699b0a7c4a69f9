import { offer, onSubmit, say } from "./page.js";
import { RemoteModel } from "./remote.js";
import { byId, meter, row } from "../shell.js";

offer({ load: RemoteModel.loader("hub/search_worker.js"), clear: () => byId("results").replaceChildren() });

onSubmit(byId("ask"), async (model, signal) => {
  const query = byId("ask").text.value;
  const passages = byId("passages")
    .value.split("\n")
    .filter((line) => line.trim());
  if (passages.length === 0) throw new Error("There are no passages to search. Write some below, one to a line.");
  const embedder = await model();
  say("Searching…");
  const onRead = (i) => say(`Reading passage ${i + 1} of ${passages.length}…`);
  const { ms, scores } = await embedder.run({ query, passages }, signal, onRead);
  meter("query", `${ms.toFixed(1)} ms`);
  const ranked = passages.map((passage, i) => [scores[i], passage]).sort(([a], [b]) => b - a);
  byId("results").append(...ranked.slice(0, 5).map(([score, passage]) => row(score.toFixed(2), passage)));
});
