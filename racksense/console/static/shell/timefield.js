// A field for a time. The browser's own follows its language, and would put "12/25/2026, 10:27 AM" beside 24-hour axes.

import { clock } from "./clock.js";
import { el } from "./dom.js";
import { DAYS, fromWallTime, wallTime } from "./format.js";

const DAY_MS = 86_400_000;
const FORMS = "2026-03-01 02:00, Sat 02:00 or 02:00";
const TYPED = /^(?:(20\d\d-\d\d-\d\d)|([a-z]{3})[a-z]*)?[ t]*(?:(\d\d?):(\d\d)(?::(\d\d))?)?$/i;

/** Returns {node, read, write}. `read()` gives milliseconds, or NaN for what is no time. */
export function timeField(label, attributes = {}) {
  const node = el("input.time", { "aria-label": label, title: FORMS, required: true, autocomplete: "off", spellcheck: "false", ...attributes });
  const read = () => parse(node.value.trim());
  const check = () => node.setCustomValidity(Number.isNaN(read()) ? `Write a time like ${FORMS}.` : "");
  node.addEventListener("input", check);
  function write(time) {
    node.value = wallTime(time).replace("T", " ");
    check();
  }
  return { node, read, write };
}

/** Without a date, the last time that the clock showed it. */
function parse(text) {
  const [match, date, weekday, hours = "0", minutes = "00", seconds = "00"] = TYPED.exec(text) ?? [];
  if (!match) return NaN;
  function on(day) {
    const wall = `${day}T${hours.padStart(2, "0")}:${minutes}:${seconds}`;
    // Date would take 30 February for a day in March.
    return new Date(`${wall}Z`).toJSON()?.startsWith(wall) ? fromWallTime(wall) : NaN;
  }
  if (date) return on(date);
  const today = Date.parse(wallTime(clock.now()).slice(0, 10));
  const days = Array.from({ length: 8 }, (_, back) => new Date(today - back * DAY_MS));
  const named = days.filter((day) => !weekday || DAYS[day.getUTCDay()].toLowerCase() === weekday.toLowerCase());
  return named.map((day) => on(day.toJSON().slice(0, 10))).find((ms) => ms <= clock.now()) ?? NaN;
}
