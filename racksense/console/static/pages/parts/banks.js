// A breaker's state and load.

import { el } from "../../shell/dom.js";
import { UNKNOWN, isKnown, quantity } from "../../shell/format.js";
import { mark } from "../../shell/marks.js";

/** In the order of urgency. */
export const BANK_STATES = {
  tripped: ["critical", "Tripped"],
  overloaded: ["warning", "Over its limit"],
  no_headroom: ["capped", "No headroom"],
  unknown: ["agent_missing", "Silent"],
  ok: ["ok", "OK"],
};

export const bankMark = ({ state }) => mark(...BANK_STATES[state]);

/** The load as a bar up to the breaker's rating, the limit as a tick, and the load after a failover as an outline. */
export function loadMeter({ state, load_percent: load, failover_percent: failover, limit_percent: limit }) {
  if (!isKnown(load) || state === "unknown") return UNKNOWN;
  const width = (percent) => ({ style: { width: `${Math.min(100, percent)}%` } });
  return el(
    ".meter",
    { class: `tone-${state === "ok" ? "active" : BANK_STATES[state][0]}` },
    el("span.meter-figure", quantity(load, "%")),
    el(".meter-track", isKnown(failover) && el(".meter-failover", width(failover)), el(".meter-load", width(load)), el(".meter-limit", width(limit))),
  );
}

export const meterKey = () =>
  el(".key", el("span.meter-key.load", "Load"), el("span.meter-key.failover", "If the other feed failed"), el("span.meter-key.limit", "Limit"));
