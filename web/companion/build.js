// Assembles the package kiln-onnxruntime in build/, from web/src and web/dist.
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

import { bundle, COMMON_NOTICE, CPU_NOTICE, DIST } from "../bundler.js";
import { BINARIES, BUILDS, PATHS } from "./layout.js";

const REPOSITORY = join(import.meta.dirname, "../..");
const EMPTY_MODULE = Buffer.from("\0asm\x01\0\0\0");
const NO_FACTORY = 'export default () => Promise.reject(new Error("Kiln has none of the binaries of ONNX Runtime"));\n';

const at = (...path) => join(REPOSITORY, "build/kiln-onnxruntime", ...path);

/** For bundlers that copy the files which a module names. */
async function writeServed(build) {
  const imports = build === "web" ? {} : { "./web.js": "./kiln.web.mjs" };
  await bundle(`companion/${build}.ts`, at(`dist/kiln.${build}.mjs`), { imports, notices: [COMMON_NOTICE] });
}

/** The ES modules lead to one of them, and so share a core. A classic script cannot import, so each is whole. */
async function writeEmbedded(build) {
  const names = BUILDS[build];
  const [module, script] = [`${names[0]}.bundle.min.mjs`, `${names[0]}.min.js`];
  const options = { host: "embedded", notices: [COMMON_NOTICE, CPU_NOTICE] };
  const imports = build === "web" ? {} : { "./web.js": "./ort.bundle.min.mjs" };
  const footer = { js: 'if (typeof exports === "object" && typeof module === "object") module.exports = ort;' };
  await bundle(`companion/${build}.ts`, at("dist", module), { ...options, imports });
  await bundle(`companion/${build}.ts`, at("dist", script), { ...options, format: "iife", globalName: "ort", footer });
  const named = (...endings) => names.flatMap((name) => endings.map((ending) => name + ending));
  for (const file of named(".mjs", ".min.mjs", ".bundle.min.mjs").filter((file) => file !== module)) {
    writeFileSync(at("dist", file), `export * from "./${module}";\nexport { default } from "./${module}";\n`);
  }
  for (const file of named(".js", ".min.js").filter((file) => file !== script)) {
    cpSync(at("dist", script), at("dist", file));
  }
}

/** The ES module wraps the CommonJS one, so that they share a core. */
async function writeForNode() {
  await bundle("companion/node.ts", at("dist/ort.node.min.js"), {
    host: "node",
    format: "cjs",
    external: ["onnxruntime-common"],
    define: { "import.meta.url": "undefined" },
    notices: [CPU_NOTICE],
  });
  const common = createRequire(import.meta.url)("onnxruntime-common");
  const names = new Set([...Object.keys(common), "listSupportedBackends"]);
  const wrapper = `import ort from "./ort.node.min.js";\nexport const { ${[...names].join(", ")} } = ort;\nexport default ort;\n`;
  writeFileSync(at("dist/ort.node.min.mjs"), wrapper);
}

function writeManifest() {
  const { version, keywords, license, dependencies } = JSON.parse(readFileSync(join(REPOSITORY, "package.json")));
  const manifest = {
    name: "kiln-onnxruntime",
    version,
    description: "Kiln in place of onnxruntime-web and onnxruntime-node",
    keywords,
    license,
    ...PATHS,
    dependencies: { "onnxruntime-common": dependencies["onnxruntime-common"] },
    peerDependencies: { webgpu: "*" },
    peerDependenciesMeta: { webgpu: { optional: true } },
  };
  writeFileSync(at("package.json"), JSON.stringify(manifest, null, 2));
}

rmSync(at(), { recursive: true, force: true });
await Promise.all([
  writeForNode(),
  ...Object.keys(BUILDS).flatMap((build) => [writeServed(build), writeEmbedded(build)]),
]);
for (const file of readdirSync(DIST).filter((name) => name.startsWith("kiln")))
  cpSync(join(DIST, file), at("dist", file));
for (const file of BINARIES) writeFileSync(at("dist", file), file.endsWith(".wasm") ? EMPTY_MODULE : NO_FACTORY);
cpSync(join(import.meta.dirname, "types.d.ts"), at("types.d.ts"));
cpSync(join(REPOSITORY, "LICENSE"), at("LICENSE"));
writeManifest();
