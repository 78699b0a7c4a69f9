import cpuFma from "contents:kiln-cpu-fma.wasm";
import cpu from "contents:kiln-cpu.wasm";
import core from "contents:kiln.wasm";

import type { ModuleName } from "./types.js";

/** Gzipped, in base64. A server's gzip takes back what base64 adds to that, but not what it adds to a plain module. */
export const MODULES: Record<ModuleName, string> = { kiln: core, "kiln-cpu": cpu, "kiln-cpu-fma": cpuFma };
