// What the topology can be coloured by.

import { el } from "../../shell/dom.js";
import { isKnown, number } from "../../shell/format.js";

const per = (total, count) => (isKnown(total) && count ? total / count : null);

export const sum = (values) => (values.some(isKnown) ? values.reduce((total, value) => total + (value ?? 0), 0) : null);

/** The scale ends at the highest value, but never under `least`, so that noise on a calm fabric stays pale. */
export const MEASURES = {
  traffic: {
    ...{ label: "Traffic", unit: "Gb/s per link", least: 10 },
    of: (node) => per(node.from_hosts_gigabits ?? node.from_leaves_gigabits ?? node.sent_gigabits, node.measured),
  },
  pauses: {
    ...{ label: "Pause frames", unit: "sent and received per second", least: 100 },
    of: (node) => sum([node.pauses_sent_per_second, node.pauses_received_per_second]),
  },
  cnps: { label: "CNPs", unit: "per second", least: 1000, of: (node) => node.cnps_per_second },
  ecn: { label: "ECN", unit: "marks per second", least: 1000, of: (node) => node.ecn_marks_per_second },
  reordering: { label: "Reordering", unit: "packets per second", least: 100, of: (node) => node.reordered_per_second },
  buffers: { label: "Buffers", unit: "% of the fullest", least: 100, of: (node) => node.buffer_percent },
};

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });

/** At most four characters or so. */
export const brief = (value) => (isKnown(value) && value >= 999.5 ? compact.format(value).replace("K", "k") : number(value));

const count = (title, name) => ({
  title,
  numeric: true,
  value: (row) => row[name],
  cell: (row) => (row[name] >= 0.05 ? number(row[name], row[name] < 1 ? 1 : 0) : el("span.muted", number(row[name]))),
});

export const gigabits = (title, name) => count(`${title} Gb/s`, `${name}_gigabits`);

export const HEALTH_COLUMNS = [
  count("Pauses out/s", "pauses_sent_per_second"),
  count("Pauses in/s", "pauses_received_per_second"),
  count("ECN/s", "ecn_marks_per_second"),
  count("CNPs/s", "cnps_per_second"),
  count("Reordered/s", "reordered_per_second"),
  count("Drops/s", "drops_per_second"),
  count("Errors/s", "link_errors_per_second"),
  count("Buffer %", "buffer_percent"),
];
