// The form in which a visitor says what to run a model on. Nothing that the model leaves open has a default.
import { byId, element } from "../shell.js";
import { typeOf } from "../types.js";

const quoted = (names) => [...new Set(names)].map((name) => `"${name}"`).join(", ") || "none";
const isInteger = ({ dtype }) => /int|bool/.test(dtype);
/** Such an input is a setting, as a sample rate is, so no random value will do. */
const isLoneInteger = (input) => isInteger(input) && input.shape?.every(({ size }) => size === 1);

function refuse(field, message) {
  field.focus();
  throw new Error(message);
}

function sizeFrom(text, field, label) {
  if (!/^\d{1,9}$/.test(text)) refuse(field, `${label}: expected a size, got ${text ? `"${text}"` : "nothing"}`);
  return Number(text);
}

/** The pairs of a field such as "a=1 b=2". `choices` has a role and the allowed names for each side that is a name. */
function pairsIn(field, ...choices) {
  const words = field.value.replaceAll(/\s*=\s*/g, "=").match(/[^\s,]+/g) ?? [];
  return words.map((word) => {
    const pair = /^(.+)=(.+)$/.exec(word)?.slice(1);
    if (!pair) refuse(field, `${field.name}: expected pairs such as a=b, got "${word}"`);
    for (const [side, [role, names]] of choices.entries()) {
      if (names.includes(pair[side])) continue;
      refuse(field, `${field.name}: the model has no ${role} "${pair[side]}"; it has ${quoted(names)}`);
    }
    return pair;
  });
}

function fieldsFor(input) {
  const field = (what, placeholder, inputMode = "text") =>
    element("input", { ariaLabel: `${input.name}, ${what}`, placeholder, inputMode, spellcheck: false });
  return {
    input,
    axes: input.shape?.map(({ size, name }, axis) => ({
      size,
      name,
      field: size === null && field(`axis ${axis}`, name || "?", "numeric"),
    })),
    shape: !input.shape && field("shape", "1,3,224,224"),
    value: field("value", isLoneInteger(input) ? "needed" : "random"),
  };
}

function view({ input, axes, shape, value }) {
  const sizes = axes?.flatMap(({ size, field }, axis) => [axis > 0 ? " × " : "", field || String(size)]) ?? [shape];
  return element(
    "li",
    {},
    element("div", {}, element("b", {}, input.name), " ", typeOf(input)),
    element("div", { className: "sizes" }, ...sizes),
    element("label", {}, "value", value),
  );
}

function shapeIn({ input, axes, shape }, sizesByName) {
  const label = `input "${input.name}"`;
  if (axes) {
    return axes.map(({ size, name, field }, axis) => {
      const text = () => field.value.trim() || sizesByName.get(name);
      return size ?? sizeFrom(text(), field, `${label}, axis ${axis}${name && ` ("${name}")`}`);
    });
  }
  if (!shape.value.trim()) refuse(shape, `${label}: expected a shape such as 1,3,224,224, or [] for one number`);
  return (shape.value.match(/[^\s,×x[\]]+/g) ?? []).map((text) => sizeFrom(text, shape, label));
}

function valueIn({ input, value: field }) {
  const text = field.value.trim();
  if (!text && !isLoneInteger(input)) return undefined;
  if (input.dtype === "string" || (isInteger(input) ? /^-?\d+$/.test(text) : Number.isFinite(Number(text))))
    return text;
  const expected = isInteger(input) ? "a whole number" : "a number";
  refuse(field, `input "${input.name}": expected ${expected} as its value, got ${text ? `"${text}"` : "nothing"}`);
}

/**
 * Lists a model's inputs. Gives whether the visitor has to fill in anything, and a function that reads the form: the
 * `state`, and for each of the `inputs` its `shape`, whether the model leaves that open, and any `value`.
 */
export function showForm({ inputs, outputs }) {
  const form = byId("settings");
  const rows = inputs.map(fieldsFor);
  const open = rows.flatMap(({ axes = [] }) => axes).filter(({ field }) => field);
  const named = open.filter(({ name }) => name);
  const namesOf = (list) => list.map(({ name }) => name);
  form.reset();
  byId("inputs").replaceChildren(...rows.map(view));
  form.sizes.parentElement.hidden = named.length === 0;
  form.sizes.placeholder = [...new Set(namesOf(named))].map((name) => `${name}=…`).join(" ");
  form.hidden = false;

  function read() {
    const typed = named.map(({ name, field }) => [name, field.value.trim()]).filter(([, text]) => text);
    const sizesByName = new Map([...typed.toReversed(), ...pairsIn(form.sizes, ["dimension", namesOf(named)])]);
    return {
      state: Object.fromEntries(pairsIn(form.state, ["output", namesOf(outputs)], ["input", namesOf(inputs)])),
      inputs: rows.map((row) => ({
        ...row.input,
        isOpen: row.axes?.some(({ field }) => field) ?? true,
        shape: shapeIn(row, sizesByName),
        value: valueIn(row),
      })),
    };
  }
  return { read, needsAnswers: open.length > 0 || inputs.some((input) => !input.shape || isLoneInteger(input)) };
}
