// Drives bench/run_cases.py, which starts a browser of its own.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";

export const cwd = join(import.meta.dirname, "../../..");
export const runCases = (...args) => spawnSync("python", ["bench/run_cases.py", ...args], { cwd, encoding: "utf8" });

export function assertAllPass(least, ...args) {
  const { status, stdout, stderr } = runCases(...args);
  assert.equal(status, 0, stdout + stderr);
  assert.ok(Number(/(\d+) passed, 0 failed/.exec(stdout)[1]) >= least, stdout);
}

export function writeRoutineCases(folder) {
  const env = { ...process.env, PYTHONPATH: "tests/support" };
  execFileSync("python", ["tests/backend/cpu/test_routines.py", folder], { cwd, env });
}
