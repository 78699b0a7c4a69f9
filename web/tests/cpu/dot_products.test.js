// WebAssembly's relaxed dot product differs between machines, and on ARM even between a browser's two compilers. So the
// module is rewritten here to behave as each does, in plain instructions.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";

import { assertAllPass, cwd, writeRoutineCases } from "../support/run_cases.js";

const scratch = mkdtempSync(join(tmpdir(), "kiln-dot-"));
const [cases, kiln, source] = ["cases", "kiln", "module.wat"].map((name) => join(scratch, name));
const RELAXED_DOT = "(i32x4.relaxed_dot_i8x16_i7x16_add_s";
const FEATURES = ["simd", "relaxed-simd", "threads", "bulk-memory", "nontrapping-float-to-int", "multivalue"];

const binaryen = (tool, ...args) =>
  execFileSync("node", [`node_modules/binaryen/bin/${tool}`, ...args, ...FEATURES.map((name) => `--enable-${name}`)], {
    cwd,
  });

/** `sign` is that of the second operand. `add` joins two neighbouring products in 16 bits, if anything does. */
function dotProduct(name, sign, add) {
  const product = (get) => `(i16x8.mul ${get("$a", "s")} ${get("$b", sign)})`;
  const even = product((x, sign) => `(i16x8.shr_${sign} (i16x8.shl (local.get ${x}) (i32.const 8)) (i32.const 8))`);
  const odd = product((x, sign) => `(i16x8.shr_${sign} (local.get ${x}) (i32.const 8))`);
  const widened = (pairs) => `(i32x4.extadd_pairwise_i16x8_s ${pairs})`;
  const sum = add ? widened(`(i16x8.${add} ${even} ${odd})`) : `(i32x4.add ${widened(even)} ${widened(odd)})`;
  return `(func $${name} (param $a v128) (param $b v128) (param $c v128) (result v128) (i32x4.add ${sum} (local.get $c)))`;
}

const MACHINES = [
  dotProduct("sdot", "s"),
  dotProduct("smull", "s", "add"),
  dotProduct("vpdpbusd", "u"),
  dotProduct("pmaddubsw", "u", "add_sat_s"),
];
let functions;

before(() => {
  writeRoutineCases(cases);
  cpSync(join(cwd, "web/dist"), kiln, { recursive: true });
  binaryen("wasm-dis", "web/dist/kiln-cpu-fma.wasm", "-o", source);
  functions = readFileSync(source, "utf8").split(/(?=^ \(func )/m);
  assert.ok(functions.some((text) => text.includes(RELAXED_DOT)));
});

after(() => rmSync(scratch, { recursive: true }));

for (const instructions of [["sdot", "smull"], ["smull", "sdot"], ["vpdpbusd"], ["pmaddubsw"]]) {
  test(`products of bytes are exact with ${instructions.join(" in one function and ")}`, () => {
    let count = 0;
    const next = () => `(call $${instructions[count++ % instructions.length]}`;
    const rewritten = functions.map((text) =>
      text.includes(RELAXED_DOT) ? text.replaceAll(RELAXED_DOT, next()) : text,
    );
    writeFileSync(source, rewritten.toSpliced(-1, 0, ...MACHINES).join(""));
    binaryen("wasm-as", source, "-o", join(kiln, "kiln-cpu-fma.wasm"));
    assertAllPass(41, cases, "--provider=wasm", "--only=/bytes-", `--kiln=${kiln}`);
  });
}
