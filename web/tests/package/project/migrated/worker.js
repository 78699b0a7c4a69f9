import { double } from "library";

double(`${location.origin}/double.onnx`).catch(String).then(postMessage);
