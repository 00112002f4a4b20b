// What happened, in order.

import { el } from "../../shell/dom.js";
import { iso, moment } from "../../shell/format.js";

const LONG_CHARACTERS = 160;

/** racksense's own sentences put commands between backticks. */
export const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? el("code", part) : part));

/** Of a long list, the first item shows. */
function folded(text) {
  const [first, ...rest] = text.split("; ");
  if (text.length < LONG_CHARACTERS || !rest.length) return el("p", withCode([first, ...rest].join("; ")));
  return el("details", el("summary", { "data-more": `and ${rest.length} more` }, withCode(first), " "), rest.map((item) => el("p", withCode(item))));
}

/** An entry is {time, tone, title, text, key}. */
export const timeline = (entries) =>
  el(
    "ol.timeline",
    entries.map(({ time, tone, title, text, key }) =>
      el(
        "li",
        { class: `tone-${tone}`, "data-key": key },
        el("div", el("strong", title), el("time.note", { datetime: iso(time) }, moment(time))),
        text && folded(text),
      ),
    ),
  );
