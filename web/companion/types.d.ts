export * from "onnxruntime-common";
export * as default from "onnxruntime-common";

export function listSupportedBackends(): { name: string; bundled: boolean }[];
