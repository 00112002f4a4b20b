// Which charts bear an incident out.

import { clock } from "../../shell/clock.js";
import { iso, toMs } from "../../shell/format.js";
import { kindOf, nameOf } from "../parts/devices.js";

const LEAST_MARGIN_MS = 15 * 60_000;
const STEP_MS = 10_000;

const OTHERWISE = ["gpu_utilization", "gpu_temperature"];
const METRICS = {
  gpu_overheat: ["gpu_temperature", "gpu_clock", "gpu_power", "part_temperature"],
  gpu_memory: ["gpu_dbe", "gpu_sbe"],
  congestion: ["nic_pauses_received", "nic_pauses_sent", "nic_sent", "port_buffer"],
  load_balancing: ["nic_reordered", "port_sent"],
  link: ["nic_link_errors", "nic_sent", "port_sent"],
  miscabling: ["nic_sent"],
  breaker_trip: ["bank_current", "gpu_power"],
  breaker_overload: ["bank_current", "gpu_power"],
  power_supply: ["gpu_power", "bank_current"],
  power_brake: ["gpu_clock", "gpu_power"],
  fan: ["gpu_temperature", "part_temperature"],
  cooling: ["part_temperature", "gpu_temperature"],
  leak: ["gpu_power", "part_temperature"],
  nvlink_domain: ["gpu_nvlinks", "gpu_utilization"],
  firmware_mismatch: [],
};

/** The {metric, device} of each chart. */
export function chartsOf({ cause, culprit, host, gpus, evidence }) {
  const chartable = (device) => {
    const kind = kindOf(device);
    const holder = kind === "gpu" && (gpus.find((gpu) => gpu.id === nameOf(device))?.host ?? host);
    if (holder) return `host/${holder}`;
    if (kind === "link") return `leaf/${nameOf(device).split("/")[0]}`;
    return ["host", "nic", "rack", "domain", "leaf", "spine", "breaker", "pdu"].includes(kind) && device;
  };
  // A whole cluster is too much for a chart, so its first signal speaks for it.
  const device = [culprit, ...evidence.map((each) => each.device)].map(chartable).find(Boolean);
  return device ? (METRICS[cause] ?? OTHERWISE).map((metric) => ({ metric, device })) : [];
}

/** From some time before the onset until some time after the end. */
export function rangeAround({ open, since, time }) {
  const now = Math.ceil(clock.now() / STEP_MS) * STEP_MS;
  const [start, end] = [toMs(since), open ? now : toMs(time)];
  const margin = Math.max(LEAST_MARGIN_MS, Math.round((end - start) / 4));
  return { since: iso(start - margin), until: iso(Math.max(start, Math.min(now, end + margin))) };
}
