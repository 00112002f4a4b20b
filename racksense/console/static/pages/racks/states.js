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

export const UNFIT = ["capped", "Whole, unfit"];

export const rackMark = (rack) => (isUnfit(rack) ? mark(...UNFIT) : mark(...RACK_STATES[rack.state]));

export const holder = (rack) =>
  rack.in_repair ? "In repair" : rack.reservation ? `${rack.reservation} (${rack.policy})` : rack.policy ? `Outside scheduler (${rack.policy})` : "Free";

/** For a request's `catch`. What was last heard of racks must not pass for their state, so `show` gets them as unknown. */
export const forgetting = (racks, show) => (error) => {
  const unknown = (rack) => ({
    ...rack,
    ...{ state: "unknown", usable_gpus: 0, stale: true, reasons: [`not checked: ${error.message}`], objections: [] },
    compute_states: rack.compute_states.map(() => "unknown"),
    switch_states: rack.switch_states.map(() => "unknown"),
    trays: rack.trays?.map((tray) => ({ ...tray, state: "unknown" })),
  });
  if (racks && error.status !== undefined) show(racks.map(unknown));
  throw error;
};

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
