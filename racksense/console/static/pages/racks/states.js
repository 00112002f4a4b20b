// The states of racks and trays, and where trays stand.

import { el } from "../../shell/dom.js";
import { mark } from "../../shell/marks.js";

/** In the order of urgency. */
export const RACK_STATES = {
  down: ["critical", "Down"],
  degraded: ["warning", "Degraded"],
  unknown: ["agent_missing", "Unknown"],
  draining: ["pending", "Draining"],
  whole: ["ok", "Whole"],
};

export const TRAY_STATES = {
  ok: ["active", "OK"],
  faulty: ["critical", "Faulty"],
  recovering: ["warning", "Recovering"],
  unknown: ["agent_missing", "Unknown"],
  pending: ["pending", "Pending"],
  drained: ["idle", "Drained"],
};

/** Whole, but it could not be launched: its firmware differs, or a tray is still recovering. */
export const isUnfit = (rack) => rack.state === "whole" && rack.objections.length > 0;

export const rackMark = (rack) => (isUnfit(rack) ? mark("capped", "Whole, unfit") : mark(...RACK_STATES[rack.state]));

export const holder = (rack) =>
  rack.in_repair ? "In repair" : rack.reservation ? `${rack.reservation} (${rack.policy})` : rack.policy ? `Outside scheduler (${rack.policy})` : "Free";

/** From top to bottom. An inventory has no positions, so this is an NVL72's order: the first name at the bottom, and
 *  the switch trays above 8 of 18 compute trays. */
export function stacked(compute, switches) {
  const below = Math.floor((compute.length * 8) / 18);
  return [...compute.slice(0, below), ...switches, ...compute.slice(below)].reverse();
}

export const noRacks = () => [
  "No racks",
  "A rack is an NVLink domain. One appears when the inventory's ",
  el("code", "nvlink_domain"),
  " names it, or its GPUs report it.",
];
