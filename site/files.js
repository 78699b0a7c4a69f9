// Files that a visitor brings, and reports that they take away.
import { attempt, element } from "./shell.js";

/** Gives `use` the files that are chosen in any of the page's file inputs, or dropped on the page. */
export function onFiles(use) {
  const take = ([...files]) => files.length > 0 && use(files);
  for (const input of document.querySelectorAll("[type=file]")) {
    input.onchange = () => {
      take(input.files);
      // Or choosing the same file again would be no change.
      input.value = "";
    };
  }
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer.files);
  };
}

/** A report's text, with buttons that copy it and that save it under the name `file`. */
export function reportView(text, file) {
  const href = `data:text/plain;charset=utf-8,${encodeURIComponent(text)}`;
  const status = element("span", { className: "status", role: "status" });
  const copy = async () => {
    if (!navigator.clipboard) throw new Error("Browsers offer the clipboard only over HTTPS. Save the report instead.");
    await navigator.clipboard.writeText(text);
    status.textContent = "Copied.";
  };
  return [
    element(
      "div",
      { className: "controls" },
      element("button", { onclick: () => attempt(copy) }, "Copy the report"),
      element("button", { onclick: () => element("a", { href, download: file }).click() }, "Save the report"),
      status,
    ),
    element("textarea", { className: "report", value: text, rows: 8, readOnly: true, ariaLabel: "The report" }),
  ];
}
