// Bundles web/src into web/dist: index.js, ort.js and chat.js, those again for Node, and the scripts that they fetch.
import { join } from "node:path";

import { bundle, CHAT_NOTICES, COMMON_NOTICE, CPU_NOTICE, DIST, XGRAMMAR_NOTICE } from "./bundler.js";

// ort.js imports index.js, so that a program that uses both has one core and one device.
const ort = { imports: { "../index.js": "./index.js" }, notices: [COMMON_NOTICE] };
// So does chat.js. One script of grammars serves pages and Node.
const chat = (grammars) => ({
  imports: { "../index.js": "./index.js", "./grammar/grammars.js": grammars },
  notices: CHAT_NOTICES,
});

await Promise.all([
  bundle("cpu/worker.ts", join(DIST, "kiln-cpu-worker.js"), { notices: [CPU_NOTICE] }),
  bundle("gpu/array_worker.ts", join(DIST, "kiln-array-worker.js")),
]);
await Promise.all([
  bundle("index.ts", join(DIST, "index.js")),
  bundle("ort.ts", join(DIST, "ort.js"), ort),
  bundle("index.ts", join(DIST, "node/index.js"), { host: "node", notices: [CPU_NOTICE] }),
  bundle("ort.ts", join(DIST, "node/ort.js"), { host: "node", ...ort }),
  bundle("chat.ts", join(DIST, "chat.js"), chat("./chat-grammars.js")),
  bundle("chat.ts", join(DIST, "node/chat.js"), chat("../chat-grammars.js")),
  bundle("chat/grammar/grammars.ts", join(DIST, "chat-grammars.js"), { notices: [XGRAMMAR_NOTICE] }),
]);
