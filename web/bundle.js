// Bundles web/src into index.js, ort.js and the workers' scripts in web/dist, and the first two again for Node.
import { join } from "node:path";

import { bundle, COMMON_NOTICE, CPU_NOTICE, DIST } from "./bundler.js";

// ort.js imports index.js, so that a program that uses both has one core and one device.
const ort = { imports: { "../index.js": "./index.js" }, notices: [COMMON_NOTICE] };

await Promise.all([
  bundle("cpu/worker.ts", join(DIST, "kiln-cpu-worker.js"), { notices: [CPU_NOTICE] }),
  bundle("gpu/array_worker.ts", join(DIST, "kiln-array-worker.js")),
]);
await Promise.all([
  bundle("index.ts", join(DIST, "index.js")),
  bundle("ort.ts", join(DIST, "ort.js"), ort),
  bundle("index.ts", join(DIST, "node/index.js"), { host: "node", notices: [CPU_NOTICE] }),
  bundle("ort.ts", join(DIST, "node/ort.js"), { host: "node", ...ort }),
]);
