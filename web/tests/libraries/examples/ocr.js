import Ocr from "@gutenye/ocr-browser";

import { picture } from "./tasks.js";

function paintLines(context) {
  context.fillStyle = "white";
  context.fillRect(0, 0, 480, 160);
  context.fillStyle = "black";
  context.font = "32px sans-serif";
  context.fillText("The kiln fires clay", 20, 55);
  context.fillText("1280 degrees", 20, 125);
}

export default async function () {
  const image = URL.createObjectURL(await picture(480, 160, paintLines));
  const ocr = await Ocr.create({
    models: {
      detectionPath: "/ch_PP-OCRv4_det_infer.onnx",
      recognitionPath: "/ch_PP-OCRv4_rec_infer.onnx",
      dictionaryPath: "/ppocr_keys_v1.txt",
    },
  });
  return async () => {
    const lines = await ocr.detect(image);
    return {
      text: lines.map(({ text, box }) => `${text} at ${box.flat()}`).join("; "),
      numbers: lines.map(({ mean }) => mean),
    };
  };
}
