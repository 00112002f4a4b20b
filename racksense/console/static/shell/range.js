// A stretch of time in the address: `range=3h` up to the present, or `since` and `until`.

import { clock } from "./clock.js";
import { el, keep, render } from "./dom.js";
import { iso, moment, zone } from "./format.js";
import { timeField } from "./timefield.js";

export const RANGE_PARAMETERS = ["range", "since", "until"];
export const RANGES = ["1h", "3h", "12h", "1d", "7d"];

const UNIT_MS = { m: 60_000, h: 3_600_000, d: 86_400_000 };

/** "90m", "3h" or "30d" in milliseconds; NaN for anything else. */
export const lengthOf = (text) => (/^[1-9]\d{0,3}[mhd]$/.test(text) ? parseInt(text) * UNIT_MS[text.at(-1)] : NaN);
export const rangeLabel = (text) => text.replace(/[mhd]/, " $&");

const relative = (page, otherwise) => (lengthOf(page.query("range")) ? page.query("range") : otherwise);

/** {since, until}, as the API takes them. */
export function rangeOf(page, otherwise = RANGES[0]) {
  const until = Date.parse(page.query("until")) || Math.ceil(clock.now() / 5000) * 5000;
  const since = Date.parse(page.query("since")) || until - lengthOf(relative(page, otherwise));
  return { since: iso(since), until: iso(until) };
}

/** The hour that ends at a moment, as an address's parameters; none for the present. */
export const hourBefore = (at) => (Date.parse(at) ? { since: iso(Date.parse(at) - UNIT_MS.h), until: iso(at) } : {});

/** For a chart's `onZoom`. */
export const zoomTo = (page) => (since, until) =>
  page.set({ range: null, since: iso(Math.floor(since / 1000) * 1000), until: iso(Math.ceil(until / 1000) * 1000) });

export function rangePicker(page, otherwise = RANGES[0]) {
  const [since, until] = ["From", "To"].map((label) => timeField(label));
  const form = el(
    "form.popover",
    {
      hidden: true,
      oninput: () => until.read() && until.node.setCustomValidity(until.read() <= since.read() ? "The end must be after the start." : ""),
      onkeydown: (event) => event.key === "Escape" && close(),
      onsubmit(event) {
        event.preventDefault();
        zoomTo(page)(since.read(), until.read());
        close();
      },
    },
    el("label.field", el("span", "From"), since.node),
    el("label.field", el("span", "To"), until.node),
    el(".controls", el("span.note", `Times in ${zone()}`), el("button.primary", "Apply")),
  );
  const buttons = el(".segmented", { role: "group", "aria-label": "Range" });

  function close() {
    form.hidden = true;
    buttons.lastChild.focus();
  }

  function toggle() {
    const range = rangeOf(page, otherwise);
    since.write(range.since);
    until.write(range.until);
    form.hidden = !form.hidden;
    since.node.focus();
  }

  page.follow(() => {
    const isFixed = page.query("since") || page.query("until");
    const chosen = isFixed ? null : relative(page, otherwise);
    const button = (text, pressed, onclick) => el("button", { type: "button", "aria-pressed": String(pressed), onclick }, text);
    const ends = Object.values(rangeOf(page, otherwise)).map((time) => moment(time, { seconds: false }));
    const other = isFixed ? `${ends[0].replace(/ \S+$/, "")} – ${ends[1]}` : RANGES.includes(chosen) ? "Other…" : rangeLabel(chosen);
    render(
      buttons,
      RANGES.map((range) =>
        button(rangeLabel(range), range === chosen, () => page.set({ range: range === otherwise ? null : range, since: null, until: null })),
      ),
      button(other, !RANGES.includes(chosen), toggle),
    );
  }, RANGE_PARAMETERS);
  const node = keep(el(".range", buttons, form));
  addEventListener("pointerdown", (event) => node.contains(event.target) || (form.hidden = true), { signal: page.signal });
  return node;
}
