// From version 6 on, TypeScript declares WebGPU itself, and these declarations would clash with its own.
/// <reference types="@webgpu/types" />
export * from "../dist/index.js";
