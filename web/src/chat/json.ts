// Checks of values that come as JSON, and the errors that name them.

export type Fields = Readonly<Record<string, unknown>>;

export const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const isList = (value: unknown): value is readonly unknown[] => Array.isArray(value);

export const quoted = (names: readonly string[]): string => names.map((name) => JSON.stringify(name)).join(", ");

function shown(value: unknown): string {
  if (isList(value)) return `a list of ${value.length}`;
  if (isObject(value)) return "an object";
  if (typeof value === "function") return "a function";
  return typeof value === "string" ? JSON.stringify(value.slice(0, 60)) : String(value);
}

export function unexpected(path: string, expected: string, value: unknown): TypeError {
  return new TypeError(`${path}: expected ${expected}, got ${shown(value)}`);
}
