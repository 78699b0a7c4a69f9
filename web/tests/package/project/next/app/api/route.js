import * as kiln from "kiln-onnx";
import * as ort from "kiln-onnx/ort";
import { last } from "library/node";
import * as web from "onnxruntime-web";

import { use } from "../../../use.js";

export async function POST() {
  const cpu = await last("external.onnx", { executionProviders: ["cpu"] });
  const gpu = await last("double.onnx", { executionProviders: ["webgpu"] }, web);
  return Response.json([cpu.value, cpu.backend, gpu.value, gpu.backend, await use(kiln, ort, "double.onnx")]);
}
