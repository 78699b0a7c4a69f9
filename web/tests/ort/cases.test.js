// Whole models through ort.js. A browser's shader compiler accepts slightly different WGSL from the native one.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { assertAllPass, cwd, runCases, writeRoutineCases } from "../support/run_cases.js";
import { notInFirefox } from "../support/which_browser.js";

const scratch = mkdtempSync(join(tmpdir(), "kiln-cases-"));
const python = (...args) => execFileSync("python", args, { cwd, encoding: "utf8" }).trim();
const suite = join(python("-c", "import onnx; print(onnx.__path__[0])"), "backend/test/data");

after(() => rmSync(scratch, { recursive: true }));

test("the cases of known GPU faults pass, at WebGPU's default limits", () => {
  python("tests/support/fault_cases.py", join(scratch, "faults"));
  assertAllPass(23, join(scratch, "faults"), "--default-limits");
});

test("products on float16 and on bytes pass, with the adapter's optional features", () => {
  python("tests/support/narrow_cases.py", join(scratch, "narrow"));
  assertAllPass(5, join(scratch, "narrow"));
});

test("ONNX's cases from PyTorch pass", () => {
  assertAllPass(117, join(suite, "pytorch-converted"), join(suite, "pytorch-operator"));
});

test("the known faults, the CPU's routines and random graphs pass on the wasm provider, with and without FMA", () => {
  const folder = join(scratch, "cpu");
  python("tests/support/fault_cases.py", folder);
  writeRoutineCases(folder);
  python("tests/random_graphs/random_graphs.py", "--count=100", "--save", `--out=${folder}`, "--backend=cpu");
  for (const flags of [[], ["--no-fma"]]) assertAllPass(170, folder, "--provider=wasm", "--plain", ...flags);
});

test(
  "ONNX's suite passes on the wasm provider",
  notInFirefox("it takes minutes, and the test above has that module"),
  () => {
    // tests/onnx/ops/test_onnx_suite.py says what is wrong with each of these.
    const unsound =
      "bernoulli|training_dropout|qlinearmatmul_.*int8|dft_inverse|adam_multiple|label_encoder|gradient_of";
    const corrected =
      "downsample_scales_(cubic|linear)_align|maxunpool_export_with_output|attention_.*qk_matmul_(bias|softcap)";
    assertAllPass(
      1500,
      suite,
      "--provider=wasm",
      "--plain",
      "--no-host",
      `--only=^(?!.*(${unsound}|${corrected}|image_decoder|/real/))`,
    );
  },
);

test("the runner fails on a wrong value", notInFirefox("it tests no browser"), () => {
  const folder = join(scratch, "wrong");
  cpSync(join(suite, "node/test_add"), folder, { recursive: true });
  cpSync(join(suite, "node/test_sub/model.onnx"), join(folder, "model.onnx"));
  const { status, stdout } = runCases(folder);
  assert.equal(status, 1);
  assert.match(stdout, /WRONG: .*60 of 60 differ.*0 passed, 1 failed/s);
});
