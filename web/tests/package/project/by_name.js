import * as kiln from "kiln-onnx";
import * as ort from "kiln-onnx/ort";

import { use } from "./use.js";

use(kiln, ort, "/double.onnx")
  .catch(String)
  .then((result) => (document.title = result));
