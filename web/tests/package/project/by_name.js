import * as kiln from "kiln-onnx";
import { Chat } from "kiln-onnx/chat";
import * as ort from "kiln-onnx/ort";

import { talk } from "./talk.js";
import { use } from "./use.js";

talk(Chat, "/talker")
  .then(() => use(kiln, ort, "/double.onnx"))
  .catch(String)
  .then((result) => (document.title = result));
