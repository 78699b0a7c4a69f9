/**
 * Safari, and every browser on iOS. It is asked only where watching cannot tell: a wait or a picture would have to go
 * wrong first.
 */
export const IS_WEBKIT = /AppleWebKit\/6/.test((globalThis.navigator as Navigator | undefined)?.userAgent ?? "");

/** Safari 26 has no `Symbol.dispose`. Bundlers that rewrite `using` for it look under this key. */
export const dispose: typeof Symbol.dispose =
  (Symbol as Partial<SymbolConstructor>).dispose ?? (Symbol.for("Symbol.dispose") as never);

export const coreCount = (): number =>
  (globalThis.navigator as Partial<Navigator> | undefined)?.hardwareConcurrency ?? 1;
