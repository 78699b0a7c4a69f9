import "./index.js";

export * from "../dist/ort.js";
export { default } from "../dist/ort.js";
