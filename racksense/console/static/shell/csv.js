import { el } from "./dom.js";

function cell(value) {
  if (typeof value === "number") return String(value);
  // A spreadsheet would take these for the start of a formula.
  const text = String(value ?? "").replace(/^(?=\s*[=+\-@]|[\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** With a byte order mark, by which Excel knows UTF-8. */
export function downloadCsv(name, rows) {
  const text = rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  el("a", { href, download: `racksense-${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
