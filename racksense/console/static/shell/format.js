// Numbers and times as people read them. A time is an ISO string or milliseconds; what is unknown is a dash.

import { clock } from "./clock.js";
import { inUtc } from "./preferences.js";

export const UNKNOWN = "–";
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
export const DAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");
const numberFormats = [];
const zoneFormat = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });

export const isKnown = (value) => value !== null && value !== undefined && !Number.isNaN(value);

export function number(value, digits = 0) {
  numberFormats[digits] ??= new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return isKnown(value) ? numberFormats[digits].format(value) : UNKNOWN;
}

/** quantity(61.2, "°C") is "61 °C". */
export const quantity = (value, unit, digits = 0) =>
  isKnown(value) ? `${number(value, digits)}${unit ? `\u00a0${unit}` : ""}` : UNKNOWN;

/** scaled(1_200_000, "W") is "1.2 MW". */
export function scaled(value, unit) {
  const power = Math.min(5, Math.max(0, Math.floor(Math.log10(Math.abs(value) || 1) / 3)));
  const short = isKnown(value) ? value / 1000 ** power : null;
  return quantity(short, ["", "k", "M", "G", "T", "P"][power] + unit, power && Math.abs(short) < 100 ? 1 : 0);
}

export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** words("gpu_overheat") is "GPU overheat". */
export function words(name) {
  const text = name.replaceAll("_", " ").replace(/\b(gpu|ecc|sbe|dbe|nic|pdu|ecn|bgp|mig)\b/g, (each) => each.toUpperCase());
  return text.replace("nvlink", "NVLink").replace(/^./, (first) => first.toUpperCase());
}

export function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const [d, h, min] = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (d) return h && d < 10 ? `${d} d ${h} h` : `${d} d`;
  if (h) return min ? `${h} h ${min} min` : `${h} h`;
  return min ? `${min} min` : `${seconds} s`;
}

export const toMs = (time) => (typeof time === "string" ? Date.parse(time) : time);
export const iso = (time) => new Date(toMs(time)).toISOString().replace(".000Z", "Z");
export const ago = (time) => `${span(clock.now() - toMs(time))} ago`;

export const zone = (time = Date.now()) =>
  inUtc() ? "UTC" : zoneFormat.formatToParts(toMs(time)).find((part) => part.type === "timeZoneName").value;

/** What the wall clock of the chosen zone shows: "2026-03-01T02:00:00". */
export function wallTime(time) {
  const offset = inUtc() ? 0 : new Date(toMs(time)).getTimezoneOffset() * 60_000;
  return new Date(toMs(time) - offset).toISOString().slice(0, 19);
}

export const fromWallTime = (text) => Date.parse(text.replace(" ", "T").replace(/^[^T]+$/, "$&T00:00") + (inUtc() ? "Z" : ""));

/** "Sat 1 Mar 02:00:00 CET", with the year if it is not the present one. */
export function moment(time, { seconds = true } = {}) {
  if (!isKnown(time)) return UNKNOWN;
  const wall = wallTime(time);
  const date = new Date(`${wall}Z`);
  const year = date.getUTCFullYear() === new Date().getFullYear() ? "" : ` ${date.getUTCFullYear()}`;
  const day = `${DAYS[date.getUTCDay()]} ${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year}`;
  return `${day} ${wall.slice(11, seconds ? 19 : 16)} ${zone(time)}`;
}

export const byName = new Intl.Collator("en", { numeric: true }).compare;
