// EBNF for the numbers in a range. XGrammar 0.1.27's own lets 129 pass for at most 123, and 1.5 for at most 1.

/** The most digits before the point. A limit also keeps a weak model from writing digits for ever. */
export const DIGITS = 16;
const PLACES = 12;

const isAll = (digit: string, digits: string) => digits === digit.repeat(digits.length);

/** Numerals from `low` to `high`, which have one length and `whole` digits before the point. */
function between(low: string, high: string, whole: number): string {
  if (!low) return '""';
  if (isAll("0", low) && isAll("9", high)) {
    if (whole > 0) return `[0-9]{${whole}} ${between(low.slice(whole), high.slice(whole), 0)}`;
    return whole === 0 ? `("." [0-9]{1,${low.length}})?` : `[0-9]{0,${low.length}}`;
  }
  const [first, last, left] = [Number(low[0]), Number(high[0]), low.length - 1];
  const [zeros, nines] = ["0".repeat(left), "9".repeat(left)];
  const option = (from: number, to: number, least: string, most: string) =>
    from <= to ? [`[${from}-${to}] ${between(least, most, whole - 1)}`] : [];
  const options =
    first === last
      ? option(first, last, low.slice(1), high.slice(1))
      : [
          ...option(first, first, low.slice(1), nines),
          ...option(first + 1, last - 1, zeros, nines),
          ...option(last, last, zeros, high.slice(1)),
        ];
  const numerals = `${whole === 0 ? '"." ' : ""}(${options.join(" | ")})`;
  // A fraction may end where zeros would keep it in range.
  return whole <= 0 && isAll("0", low) ? `(${numerals})?` : numerals;
}

/** One choice for each count of digits. The bounds are in units of the last place. */
function magnitudes(low: bigint, high: bigint, places: number): string[] {
  return Array.from({ length: DIGITS }, (_, i) => i + 1).flatMap((whole) => {
    const end = 10n ** BigInt(whole + places);
    const start = whole === 1 ? 0n : end / 10n;
    const [least, most] = [low > start ? low : start, high < end ? high : end - 1n];
    const digitsOf = (value: bigint) => String(value).padStart(whole + places, "0");
    return least <= most ? [between(digitsOf(least), digitsOf(most), whole)] : [];
  });
}

/** The least count of units that `holds` for, once parsed. So no rounding takes a numeral past a bound. */
function leastWhere(holds: (value: number) => boolean, places: number): bigint {
  let high = 10n ** BigInt(DIGITS + places);
  for (let low = -high; low < high;) {
    const middle = (low + high) >> 1n;
    if (holds(Number(`${middle}e-${places}`))) high = middle;
    else low = middle + 1n;
  }
  return high;
}

export interface Bounds {
  readonly minimum?: number;
  readonly maximum?: number;
  readonly exclusiveMinimum?: number;
  readonly exclusiveMaximum?: number;
}

/** Choices, of which there are none if there is no such number. */
export function numbersWithin(bounds: Bounds, isInteger: boolean): string[] {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = bounds;
  const places = isInteger ? 0 : PLACES;
  const low = leastWhere((value) => value >= minimum && value > exclusiveMinimum, places);
  const high = leastWhere((value) => value > maximum || value >= exclusiveMaximum, places) - 1n;
  const negative = magnitudes(high < 0n ? -high : 1n, -low, places).map((numerals) => `"-" ${numerals}`);
  return [...magnitudes(low, high, places), ...negative];
}
