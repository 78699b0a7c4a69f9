// The recipes of docs/guide/bundlers.md that take long to install or build: make test-recipes
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { ON_LAVAPIPE, REPOSITORY } from "../support/browser.js";
import { KILN, MIGRATED, OVERRIDES, Project, titleAt, WITH_BLOBS } from "./project.js";

const LIBRARY = { library: "file:library" };

/** Gives `use` a project that is removed afterwards. */
async function inProject(manifest, use) {
  const project = new Project(manifest);
  return use(project).finally(() => project.remove());
}

/** For each version, the flags that choose a bundler. */
const NEXT = {
  "16.5.3": { Turbopack: [], webpack: ["--webpack"] },
  "15.5.31": { Turbopack: ["--turbopack"], webpack: [] },
};

for (const [version, bundlers] of Object.entries(NEXT)) {
  describe(`Next.js ${version}`, () => {
    let project, next, env;

    before(async () => {
      const framework = { next: version, react: "19.3.1", "react-dom": "19.3.1" };
      const dependencies = { "kiln-onnx": KILN, ...LIBRARY, ...framework, webgpu: "0.6.2" };
      project = new Project({ dependencies, overrides: OVERRIDES });
      cpSync(project.at("double.onnx"), project.at("next/public/double.onnx"));
      next = project.at("node_modules/.bin/next");
      env = {
        ...ON_LAVAPIPE,
        NEXT_TELEMETRY_DISABLED: "1",
        NODE_OPTIONS: `--require ${project.at("next/offline.cjs")}`,
      };
      await project.install();
    });

    after(() => project.remove());

    async function checkServer(command, ...flags) {
      const args = [command, "next", "--hostname", "127.0.0.1", "--port", "0", ...flags];
      const server = spawn(next, args, { cwd: project.folder, env, stdio: ["ignore", "pipe", "inherit"] });
      const ended = once(server, "exit");
      let output = "";
      try {
        await new Promise((resolve, reject) => {
          server.stdout.on("data", (text) => (output += text).includes("Ready") && resolve());
          ended.then(() => reject(new Error(output)));
        });
        const [origin] = output.match(/http:\/\/127\.0\.0\.1:\d+/);
        const answer = await (await fetch(`${origin}/api`, { method: "POST" })).json();
        assert.deepEqual(answer, [5_000_003, "cpu", 2, "gpu", "8,16"]);
        assert.equal((await fetch(origin)).status, 200);
        assert.equal(await titleAt(origin), MIGRATED);
      } finally {
        server.kill();
        await ended;
        rmSync(project.at("next/.next"), { recursive: true, force: true, maxRetries: 5 });
      }
    }

    for (const [bundler, flags] of Object.entries(bundlers)) {
      test(`runs a page, a worker and a route as ${bundler} builds them`, async () => {
        await project.run(next, ["build", "next", ...flags], { env });
        await checkServer("start");
      });

      test(`runs them on ${bundler}'s development server`, () => checkServer("dev", ...flags));
    }
  });
}

test("runs with Vite 7, which bundles with esbuild and Rollup", () =>
  inProject({ dependencies: { ...LIBRARY, vite: "7.3.8" }, overrides: OVERRIDES }, async (project) => {
    await project.install();
    await project.buildWithVite("migrated/index.html");
    assert.equal(await project.titleAt("dist/migrated/index.html"), MIGRATED);
    assert.equal(await project.titleOnVite("migrated/index.html"), MIGRATED);
  }));

test("runs as Rollup builds it, with the condition kiln-embedded", () => {
  const rollup = { rollup: "5.2.1", "@rollup/plugin-commonjs": "29.1.2", "@rollup/plugin-node-resolve": "16.1.0" };
  return inProject({ dependencies: { ...LIBRARY, ...rollup }, overrides: OVERRIDES }, async (project) => {
    await project.install();
    const plugins = ["node-resolve={browser: true, exportConditions: ['kiln-embedded']}", "commonjs"];
    for (const script of ["page.js", "worker.js"]) {
      const args = [`migrated/${script}`, "--dir=built", ...plugins.flatMap((plugin) => ["--plugin", plugin])];
      await project.run(project.at("node_modules/.bin/rollup"), args);
    }
    assert.equal(await project.titleAt("?built/page.js", WITH_BLOBS), MIGRATED);
  });
});

test("has types for TypeScript 6", () =>
  inProject({ dependencies: { "kiln-onnx": KILN, ...OVERRIDES, typescript: "6.0.3" } }, async (project) => {
    await project.install();
    const args = ["--noEmit", "--strict", "typed.mts", "migrated/typed.mts"];
    assert.equal(await project.run(project.at("node_modules/.bin/tsc"), args), "");
  }));

describe("the library gets Kiln", () => {
  const program = 'require("library/node").last("double.onnx").then(({ backend }) => console.log(backend))';
  const check = async (project) => assert.equal(await project.run("node", ["--eval", program]), "cpu\n");
  const npx = (project, tool, args, env) =>
    project.run("npx", ["--yes", `--package=${tool}`, "--", ...args], { env: { ...process.env, CI: "", ...env } });

  test("from npm, where the program depends on ONNX Runtime itself", () =>
    inProject({ dependencies: { ...LIBRARY, ...OVERRIDES }, overrides: OVERRIDES }, async (project) => {
      await project.install();
      await check(project);
    }));

  test("from pnpm", () =>
    inProject({ dependencies: LIBRARY }, async (project) => {
      writeFileSync(project.at("pnpm-workspace.yaml"), JSON.stringify({ overrides: OVERRIDES, updateNotifier: false }));
      await npx(project, "pnpm@12.31.0", ["pnpm", "install"]);
      await check(project);
    }));

  test("from Yarn", () =>
    inProject({ dependencies: LIBRARY, resolutions: OVERRIDES }, async (project) => {
      const registry = (await project.run("npm", ["config", "get", "registry"])).trim();
      await npx(project, "@yarnpkg/cli-dist@4.19.0", ["yarn", "install"], {
        YARN_ENABLE_TELEMETRY: "0",
        YARN_NODE_LINKER: "node-modules",
        YARN_NPM_REGISTRY_SERVER: registry,
        YARN_UNSAFE_HTTP_WHITELIST: new URL(registry).hostname,
      });
      await check(project);
    }));
});

test("transformers.js in Node gives what it gives on onnxruntime-node", async () => {
  const embed = async (project) =>
    JSON.parse(await project.run("node", ["migrated/embed.js", join(REPOSITORY, "build/hub")]));
  const hub = join(REPOSITORY, "web/tests/hub");
  const theirs = await inProject({}, async (project) => {
    symlinkSync(join(hub, "node_modules"), project.at("node_modules"));
    return embed(project);
  });
  const { devDependencies: dependencies } = JSON.parse(readFileSync(join(hub, "package.json")));
  const ours = await inProject({ dependencies, overrides: OVERRIDES }, async (project) => {
    await project.install();
    return embed(project);
  });
  assert.deepEqual([theirs.float32.backend, ours.float32.backend], [undefined, "cpu"]);
  const error = Math.max(...ours.float32.values.map((value, i) => Math.abs(value - theirs.float32.values[i])));
  assert.ok(error < 1e-5, `the error is ${error}`);
  // Both have length 1. Dynamic 8-bit quantisation turns a difference in the last bits into whole steps.
  const cosine = ours.q8.values.reduce((sum, value, i) => sum + value * theirs.q8.values[i], 0);
  assert.ok(cosine > 0.995, `the cosine is ${cosine}`);
});
