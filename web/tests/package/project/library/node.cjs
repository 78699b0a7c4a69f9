// Written for onnxruntime-node.
const ort = require("onnxruntime-node");

exports.ort = ort;

/** Runs a model of one input on the number 1. */
exports.last = async (model, options, { InferenceSession } = ort) => {
  const session = await InferenceSession.create(model, options);
  const { y } = await session.run({ x: new ort.Tensor("float32", [1]) });
  const { backend, threads } = session.report?.() ?? {};
  return { value: y.data.at(-1), backend, threads };
};
