import { removeBackground } from "@imgly/background-removal";

import { picture } from "./tasks.js";

const SIDE = 256;

function paintBall(context) {
  context.fillStyle = "#cde";
  context.fillRect(0, 0, SIDE, SIDE);
  context.fillStyle = context.createRadialGradient(105, 105, 5, 128, 128, 70);
  context.fillStyle.addColorStop(0, "#fb8");
  context.fillStyle.addColorStop(1, "#a10");
  context.arc(128, 128, 70, 0, 2 * Math.PI);
  context.fill();
}

export default async function () {
  const image = await picture(SIDE, SIDE, paintBall);
  return async () => {
    const context = new OffscreenCanvas(SIDE, SIDE).getContext("2d");
    context.drawImage(await createImageBitmap(await removeBackground(image)), 0, 0);
    const alpha = [...context.getImageData(0, 0, SIDE, SIDE).data.filter((_, i) => i % 4 === 3)];
    const fate = (x, y) => (alpha[y * SIDE + x] > 127 ? "kept" : "removed");
    return { text: `ball ${fate(128, 128)}, wall ${fate(20, 20)}`, numbers: alpha };
  };
}
