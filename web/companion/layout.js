// The entry points and files of onnxruntime-web, from 1.14 on, and what kiln-onnxruntime has in their place.

const ENTRIES = [".", "./all", "./wasm", "./webgpu", "./jspi", "./webgl", "./experimental", "./wasm-core"];
/** Builds that versions up to 1.18 had, which programs import by path. */
const OLD_BUILDS = ["./dist/ort-web.*", "./dist/ort.es6.*", "./dist/esm/*", "./dist/cjs/*"];

/** Kiln's two builds for browsers, each with the builds of onnxruntime-web that it stands for. The first is its own name. */
export const BUILDS = {
  web: ["ort", "ort.all", "ort.wasm", "ort.webgpu", "ort.jspi"],
  webgl: ["ort.webgl"],
};

/** Kiln never loads these, but programs copy them, import their URLs and fetch them ahead. */
export const BINARIES = [
  ...["", ".jsep", ".jspi", ".asyncify"].flatMap((kind) =>
    [".wasm", ".mjs"].map((extension) => `ort-wasm-simd-threaded${kind}${extension}`),
  ),
  ...["", "-simd", "-threaded", "-simd.jsep"].map((kind) => `ort-wasm${kind}.wasm`),
];

function conditionsOf(entry) {
  const build = entry === "./webgl" ? "webgl" : "web";
  const embedded = `./dist/${BUILDS[build][0]}.bundle.min.mjs`;
  return {
    types: "./types.d.ts",
    node: { import: "./dist/ort.node.min.mjs", default: "./dist/ort.node.min.js" },
    // Bundlers set "module", and then take one ES module for both import and require, which makes one core.
    module: {
      "kiln-embedded": embedded,
      // Angular, which sets "production" too, but copies no files.
      es2020: embedded,
      // Vite and webpack copy the files that a module names, so a page need not wait for them.
      production: `./dist/kiln.${build}.mjs`,
      default: embedded,
    },
    import: embedded,
    default: `./dist/${BUILDS[build][0]}.min.js`,
  };
}

/** The fields of package.json that lead to files. */
export const PATHS = {
  main: "dist/ort.node.min.js",
  browser: "dist/ort.min.js",
  unpkg: "dist/ort.min.js",
  jsdelivr: "dist/ort.min.js",
  types: "types.d.ts",
  typesVersions: { "*": { "*": ["types.d.ts"] } },
  exports: {
    ...Object.fromEntries([...ENTRIES, ...OLD_BUILDS].map((entry) => [entry, conditionsOf(entry)])),
    ...Object.fromEntries(BINARIES.map((file) => [`./${file}`, `./dist/${file}`])),
    "./dist/*": "./dist/*",
    "./package.json": "./package.json",
  },
};
