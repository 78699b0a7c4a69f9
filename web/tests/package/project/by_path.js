// Runs in a page, a worker or a service worker.
import { Chat } from "./node_modules/kiln-onnx/web/dist/chat.js";
import * as kiln from "./node_modules/kiln-onnx/web/dist/index.js";
import * as ort from "./node_modules/kiln-onnx/web/dist/ort.js";
import { talk } from "./talk.js";
import { use } from "./use.js";

// A service worker cannot import the grammars when a request needs them.
const run = () =>
  talk(Chat, "/talker", !globalThis.registration)
    .then(() => use(kiln, ort, "double.onnx"))
    .catch(String);

if (globalThis.document) run().then((result) => (document.title = result));
else addEventListener("message", async ({ ports }) => ports[0].postMessage(await run()));
