// EBNF for the JSON text of the strings that match a pattern. With XGrammar 0.1.27's own, "." could be a bare quote, and
// a class of characters beyond ASCII would hold their lowest bytes.
import type { Rules } from "./rules.js";

const ATOM = /\(\?(?:<\w+>|<?.)|\[(?:\\.|[^\]\\])*\]|\\(?:[pPu]\{.*?\}|u.{4}|x..|c.|.)|\{[\d,]+\}\??|[*+?]\??|./gsu;
const UNSUPPORTED = /^(\(\?(?!:|<\w)|\\[bBk1-9])/;
/** An atom that can match nothing beyond ASCII, so that the other characters need not be tried. */
const ASCII = /^(?!\.|\[\^|.*\\[DpPsSuWx])[ -~]*$/;
const LAST_CODE_POINT = 0x10ffff;
/** What a JSON string must escape, as far as a pattern may ask for it. */
const ESCAPED = ['"', "\\", "\n", "\t", "\r"];

type Range = [first: number, last: number];

const isPlain = (code: number) => code >= 0x20 && code !== 0x22 && code !== 0x5c && (code < 0xd800 || code > 0xdfff);
const escape = (code: number) => `\\u${code.toString(16).padStart(4, "0")}`;
const bytesOf = (code: number) => [...new TextEncoder().encode(String.fromCodePoint(code))];

/** The characters beyond ASCII in a range, as sequences of classes of bytes. */
function inUtf8(first: number, last: number): string[][] {
  const ends = [0x7ff, 0xffff];
  for (const low of [0x3f, 0xfff, 0x3ffff]) {
    if ((first | low) === (last | low)) break;
    if (first & low) ends.push(first | low);
    if ((last & low) !== low) ends.push((last & ~low) - 1);
  }
  const end = ends.find((code) => code >= first && code < last);
  if (end !== undefined) return [...inUtf8(first, end), ...inUtf8(end + 1, last)];
  const highest = bytesOf(last);
  // The byte twice, as a class of one member would become a character again.
  const classes = bytesOf(first).map((byte, i) => `[${escape(byte).repeat(2)}-${escape(highest[i] ?? byte)}]`);
  return [classes];
}

function rangesOf(matcher: RegExp, first: number, last: number): Range[] {
  const ranges: Range[] = [];
  for (let code = first; code <= last; code++) {
    if (!isPlain(code) || !matcher.test(String.fromCodePoint(code))) continue;
    const latest = ranges.at(-1);
    if (latest?.[1] === code - 1) latest[1] = code;
    else ranges.push([code, code]);
  }
  return ranges;
}

/** A class, an escape or a letter, as the characters that stand for themselves in JSON, or else as JSON's escape. */
function spell(atom: string, rules: Rules): string {
  const matcher = new RegExp(`^${atom}$`, "u");
  const ascii = rangesOf(matcher, 0, 0x7f).map((range) => range.map(escape).join("-"));
  const others = ASCII.test(atom) ? [] : rangesOf(matcher, 0x80, LAST_CODE_POINT).flatMap((range) => inUtf8(...range));
  const choices = others.map((classes, i) => {
    const startsAlike = [others[i - 1], others[i + 1]].some((other) => other?.[0] === classes[0]);
    return [...classes, startsAlike ? rules.end() : ""].join(" ");
  });
  if (ascii.length > 0) choices.push(`[${ascii.join("")}]`);
  if (choices.length > 0) return `(${choices.join(" | ")})`;
  const character = ESCAPED.find((each) => matcher.test(each));
  if (!character) throw new Error(`${atom} matches no character that an answer can have`);
  return JSON.stringify(JSON.stringify(character).slice(1, -1));
}

/** The whole string must match, with or without anchors. */
export function textMatching(pattern: string, rules: Rules): string {
  const { source } = new RegExp(pattern, "u");
  const spelled = new Map<string, string>();
  const ebnf = source.replace(ATOM, (atom) => {
    if (UNSUPPORTED.test(atom)) throw new Error(`${atom} is not supported`);
    if (atom === "^" || atom === "$") return "";
    if (atom.startsWith("(")) return ' (""';
    if (atom === "|") return ` ${rules.end()} | ""`;
    // Laziness does not change what matches.
    if (/^[)*+?{]/.test(atom)) return atom.replace(/(?<=.)\?$/, "");
    const characters = spelled.get(atom) ?? spell(atom, rules);
    spelled.set(atom, characters);
    return ` ${characters}`;
  });
  return `(""${ebnf})`;
}
