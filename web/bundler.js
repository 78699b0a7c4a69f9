// How web/src is bundled, for both packages.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

import { build } from "esbuild";

export const DIST = join(import.meta.dirname, "dist");
export const COMMON_NOTICE =
  "/*! Includes onnxruntime-common. Copyright (c) Microsoft Corporation. Licensed under the MIT License. */";
export const CPU_NOTICE =
  "/*! kiln-cpu.wasm includes Highway. Copyright Google LLC. Licensed under Apache-2.0 or BSD-3-Clause. */";
export const CHAT_NOTICES = [
  "/*! Includes @huggingface/tokenizers. Copyright Hugging Face. Licensed under Apache-2.0. */",
  "/*! Includes @huggingface/jinja. Copyright (c) Hugging Face. Licensed under the MIT License. */",
];
export const XGRAMMAR_NOTICE =
  "/*! Includes XGrammar (Copyright its contributors, Apache-2.0) and picojson (Copyright Cybozu Labs and Kazuho Oku, BSD-2-Clause). */";

const contents = new Map();

async function contentsOf(file) {
  const bytes = await readFile(join(DIST, file));
  return file.endsWith(".wasm") ? gzipSync(bytes, { level: 9 }).toString("base64") : bytes;
}

/**
 * XGrammar's script is UMD in a package of ES modules, so it exports nothing as it is. Its binary is inside it, yet it
 * imports Node's modules to read files with, which bundlers for the browser would look for.
 */
async function portableXGrammar() {
  const script = await readFile(new URL(import.meta.resolve("@mlc-ai/web-xgrammar")), "utf8");
  return script.replace(/var _scriptDir = .*/, "var _scriptDir;").replace(/if\(ENVIRONMENT_IS_NODE\)/g, "if(false)");
}

/**
 * Bundles a file of web/src. `host` names a file of web/src/host. `imports` maps imports that stay outside the bundle to
 * their paths beside it. The other options are esbuild's.
 */
export function bundle(entry, outfile, { host = "served", imports = {}, notices = [], ...options } = {}) {
  const setup = ({ onResolve, onLoad }) => {
    onResolve({ filter: /\/host\/served\.js$/ }, () => ({ path: join(import.meta.dirname, `src/host/${host}.ts`) }));
    onResolve({ filter: /^contents:/ }, ({ path }) => ({ path: path.split(":")[1], namespace: "contents" }));
    onResolve({ filter: /^@mlc-ai\/web-xgrammar$/ }, ({ path }) => ({ path, namespace: "xgrammar" }));
    onLoad({ filter: /./, namespace: "xgrammar" }, async () => ({ contents: await portableXGrammar() }));
    onResolve({ filter: /./ }, ({ path }) => (path in imports ? { path: imports[path], external: true } : undefined));
    onLoad({ filter: /./, namespace: "contents" }, async ({ path }) => {
      if (!contents.has(path)) contents.set(path, contentsOf(path));
      return { contents: await contents.get(path), loader: "text" };
    });
  };
  return build({
    entryPoints: [join(import.meta.dirname, "src", entry)],
    outfile,
    bundle: true,
    format: "esm",
    target: "es2022",
    minify: true,
    loader: { ".wgsl": "text" },
    banner: { js: notices.join("\n") },
    plugins: [{ name: "kiln", setup }],
    ...options,
  });
}
