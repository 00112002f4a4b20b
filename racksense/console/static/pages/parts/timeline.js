// What happened, in order.

import { el } from "../../shell/dom.js";
import { iso, moment } from "../../shell/format.js";

/** An entry is {time, tone, title, text, key}. */
export const timeline = (entries) =>
  el(
    "ol.timeline",
    entries.map(({ time, tone, title, text, key }) =>
      el(
        "li",
        { class: `tone-${tone}`, "data-key": key },
        el("div", el("strong", title), el("time.note", { datetime: iso(time) }, moment(time))),
        text && el("p", text),
      ),
    ),
  );
