// A state is a shape, a colour and a word, so that none of them has to be told apart alone.

import { el } from "./dom.js";

/** In the order of urgency. `capped` is a warning whose only reason is power capping. */
export const STATUSES = {
  critical: "Critical",
  warning: "Warning",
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
  load_unknown: "load not reported",
};

/** `tone` is a key of STATUSES, or "ok". */
export const mark = (tone, text = STATUSES[tone]) => el("span.mark", { class: `tone-${tone}` }, text);

export const toneOf = ({ status, reasons }) =>
  status === "warning" && reasons.length === 1 && reasons[0] === "power_violation" ? "capped" : status;

export const reasonsText = (reasons) => reasons.map((reason) => REASONS[reason] ?? reason).join(", ");

/** From the API's `statuses` and `power_capped`. */
export const countsByTone = ({ statuses, power_capped: capped }) => ({ ...statuses, warning: statuses.warning - capped, capped });

/** "GPU 3", or "GPU 3, MIG 1". One without an index goes by its id. */
export function gpuName({ gpu = "GPU", index = null, instance = null }) {
  return `${index === null ? gpu : `GPU ${index}`}${instance === null ? "" : `, MIG ${instance}`}`;
}

export const incidentMark = ({ open, severity, priority }) =>
  open ? mark(severity, `P${priority} ${severity}`) : mark("ok", "Resolved");
