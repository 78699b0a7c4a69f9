// Bundles web/src into index.js, ort.js and the workers' scripts in web/dist.
import { build } from "esbuild";

const common = {
  absWorkingDir: import.meta.dirname,
  bundle: true,
  format: "esm",
  target: "es2022",
  minify: true,
  loader: { ".wgsl": "text" },
};

// ort.js imports index.js, so that a program that uses both has one core and one device.
const shareIndex = {
  name: "share-index",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\.\/index\.js$/ }, () => ({ path: "./index.js", external: true }));
  },
};
const notice =
  "/*! Includes onnxruntime-common. Copyright (c) Microsoft Corporation. Licensed under the MIT License. */";
const cpuNotice =
  "/*! kiln-cpu.wasm includes Highway. Copyright Google LLC. Licensed under Apache-2.0 or BSD-3-Clause. */";

await Promise.all([
  build({ ...common, entryPoints: ["src/index.ts"], outdir: "dist" }),
  build({ ...common, entryPoints: ["src/ort.ts"], outdir: "dist", plugins: [shareIndex], banner: { js: notice } }),
  build({
    ...common,
    entryPoints: ["src/cpu/worker.ts"],
    outfile: "dist/kiln-cpu-worker.js",
    banner: { js: cpuNotice },
  }),
  build({ ...common, entryPoints: ["src/gpu/array_worker.ts"], outfile: "dist/kiln-array-worker.js" }),
]);
