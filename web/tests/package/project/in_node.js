import * as kiln from "kiln-onnx";
import { Chat } from "kiln-onnx/chat";
import * as ort from "kiln-onnx/ort";

import { talk } from "./talk.js";
import { use } from "./use.js";

const lastOf = async (path) => {
  const session = await kiln.Session.load(path);
  return (await (await session.run({ x: new kiln.Tensor("float32", Float32Array.of(1)) })).y.read()).at(-1);
};
await talk(Chat, "talker");
const results = [await use(kiln, ort, "double.onnx")];
for (const path of process.argv.slice(2)) results.push(await lastOf(path).catch(({ message }) => message));
console.log(JSON.stringify(results));
