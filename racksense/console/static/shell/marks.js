// A state is a shape, a colour and a word, so that none of them has to be told apart alone.

import { el } from "./dom.js";

/** In the order of urgency. `capped` is a warning whose only reason is power capping, and `lost` a missing GPU that has fallen off the bus. */
export const STATUSES = {
  critical: "Critical",
  warning: "Warning",
  lost: "Lost",
  agent_missing: "Agent missing",
  capped: "Power capped",
  pending: "Pending",
  active: "Active",
  idle: "Idle",
};

const REASONS = {
  temperature: "too hot",
  ecc_sbe: "correctable ECC error",
  ecc_dbe: "uncorrectable ECC error",
  thermal_violation: "thermal throttling",
  power_violation: "power capping",
  reliability_violation: "reliability throttling",
  lost: "off the bus",
  load_unknown: "load not reported",
};

/** `tone` is a key of STATUSES, or "ok". */
export const mark = (tone, text = STATUSES[tone]) => el("span.mark", { class: `tone-${tone}` }, text);

export function toneOf({ status, reasons }) {
  if (status === "agent_missing" && reasons.includes("lost")) return "lost";
  return status === "warning" && reasons.length === 1 && reasons[0] === "power_violation" ? "capped" : status;
}

export const reasonsText = (reasons) => reasons.map((reason) => REASONS[reason] ?? reason).join(", ");

/** Null for an old status, which does not say. */
export const usableText = ({ usable }) => (usable === null ? null : usable ? "Yes" : "No");

/** From the API's `statuses`, `power_capped` and `lost`. */
export const countsByTone = ({ statuses, power_capped: capped, lost }) => ({
  ...statuses,
  ...{ warning: statuses.warning - capped, capped },
  ...{ agent_missing: statuses.agent_missing - lost, lost },
});

/** "GPU 3", or "GPU 3, MIG 1". One without an index goes by its id. */
export function gpuName({ gpu = "GPU", index = null, instance = null }) {
  return `${index === null ? gpu : `GPU ${index}`}${instance === null ? "" : `, MIG ${instance}`}`;
}

/** The tone and word of an incident's end. A removed rule says nothing of the fault, so it is not green. */
export const endingOf = ({ resolution }) => (resolution === "rule_removed" ? ["idle", "Rule removed"] : ["ok", "Resolved"]);

export const resolutionText = ({ resolution }) => resolution?.replaceAll("_", " ");

export const incidentMark = (incident) => (incident.open ? mark(incident.severity, `P${incident.priority} ${incident.severity}`) : mark(...endingOf(incident)));
