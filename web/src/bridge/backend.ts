/** "cpu" runs the fused kernels with SIMD and threads. "reference" is plain loops: right, and slow. */
export type Backend = "gpu" | "cpu" | "reference";

/** As kiln::Backend numbers them. */
export const BACKENDS: readonly Backend[] = ["gpu", "reference", "cpu"];
