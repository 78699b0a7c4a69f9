import type { DType } from "../base/dtype.js";

/** One axis of a declared shape. */
export interface Dimension {
  /** Null where the size is dynamic. */
  readonly size: number | null;
  /** May be empty. */
  readonly name: string;
}

/** What a model declares of an input or output. */
export interface ValueInfo {
  readonly name: string;
  /** Only an output may leave its type undeclared. One that is no tensor has none, and a run cannot give it. */
  readonly dtype: DType | null;
  /** Null where the rank is not declared. */
  readonly shape: readonly Dimension[] | null;
  /** Only for the output of a ZipMap, which is given as a matrix: the label of each column, with integers in decimal. */
  readonly keys?: readonly string[];
}

/** A node that the report singles out, and why. */
export interface Note {
  readonly node: string;
  readonly reason: string;
}

/** @inline */
export interface Fallback {
  readonly backend: string;
  readonly reason: string;
}

/** What a session did, and on what: kiln::Report, whose header documents each member. */
export interface Report {
  readonly backend: string;
  readonly fallbacks: readonly Fallback[];
  readonly threads: number;
  readonly threads_reason: string;
  readonly adapter: {
    readonly name: string;
    readonly software: boolean;
    readonly max_binding_bytes: number;
    readonly features: readonly string[];
  } | null;
  readonly device_profile: string;
  readonly inputs: readonly ValueInfo[];
  readonly overridable: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  readonly host_nodes: readonly Note[];
  readonly read_backs: readonly Note[];
  readonly refusals: readonly Note[];
  readonly kernels: readonly {
    readonly kind: string;
    readonly nodes: readonly string[];
    readonly pipeline: number;
    readonly workgroups: number;
    readonly steps: number;
    readonly bytes: number;
    readonly flops: number;
    readonly wgsl: string;
    readonly arithmetic: "float16" | "int8" | null;
    readonly tuned: { readonly schedule: string; readonly speedup: number } | null;
  }[];
  readonly pipelines: number;
  readonly compilations: number;
  readonly background_compilations: number;
  readonly memory: Readonly<
    Record<"weights" | "activations" | "live" | "spare_cache" | "staging" | "held" | "peak", number>
  >;
  readonly plan: string;
}
