// Runs in a page, a worker or a service worker.
import * as kiln from "./node_modules/kiln-onnx/web/dist/index.js";
import * as ort from "./node_modules/kiln-onnx/web/dist/ort.js";
import { use } from "./use.js";

const run = () => use(kiln, ort, "double.onnx").catch(String);

if (globalThis.document) run().then((result) => (document.title = result));
else addEventListener("message", async ({ ports }) => ports[0].postMessage(await run()));
