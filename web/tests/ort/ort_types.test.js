// The declarations of ort.js can stand in for those of onnxruntime-web.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

const at = (path) => join(import.meta.dirname, path);
const [KILN, PROGRAM] = [at("../../dist/ort.d.ts"), at("ort_program.ts")];
const program = ts.createProgram([PROGRAM], {
  strict: true,
  target: ts.ScriptTarget.ES2022,
  module: ts.ModuleKind.ESNext,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  types: ["@webgpu/types"],
  paths: { "onnxruntime-web/webgpu": [KILN] },
});
const checker = program.getTypeChecker();

/** What a module exports, and the members of its namespaces, each with whether it names a type. */
function namesIn(module, prefix = "") {
  return checker.getExportsOfModule(module).flatMap((exported) => {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const name = prefix + exported.name;
    const members = symbol.flags & ts.SymbolFlags.Namespace ? namesIn(symbol, `${name}.`) : [];
    return [symbol.flags & ts.SymbolFlags.Type ? `type ${name}` : name, ...members];
  });
}

test("a program for onnxruntime-web type-checks", () => {
  const ours = program.getSourceFiles().filter(({ fileName }) => !fileName.includes("node_modules"));
  const errors = ours.flatMap((file) => ts.getPreEmitDiagnostics(program, file));
  assert.deepEqual(
    errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n")),
    [],
  );
});

test("every name that onnxruntime-web declares is declared", () => {
  const imports = program.getSourceFile(PROGRAM).statements.filter(ts.isImportDeclaration);
  const [theirs, ours] = imports.map(({ moduleSpecifier }) => namesIn(checker.getSymbolAtLocation(moduleSpecifier)));
  assert.ok(theirs.includes("type InferenceSession.RunOptions") && ours.includes("default"));
  assert.deepEqual(
    theirs.filter((name) => !ours.includes(name)),
    [],
  );
});
