// What stands out in the fabric: its totals, incidents, senders of pause frames, and differences from intent.

import { el, render } from "../../shell/dom.js";
import { UNKNOWN, isKnown, number, plural, quantity, scaled, span, toMs } from "../../shell/format.js";
import { incidentUrl } from "../../shell/links.js";
import { mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel, stat } from "../../shell/widgets.js";
import { deviceLabel, kindOf } from "../parts/devices.js";
import { sum } from "./measures.js";
import { switchLink } from "./switch.js";

export const DIFFERENCES = { miscabled: "Miscabled", link_down: "Link down", bgp_down: "BGP down", bgp_missing: "BGP missing" };

export function figures({ rails, leaves, stripes, intent }) {
  const total = (rows, name) => sum(rows.map((row) => row[name]));
  const rate = (gigabits) => (isKnown(gigabits) ? scaled(gigabits * 1e9, "b/s") : UNKNOWN);
  const nics = rails.length ? rails : leaves;
  const split = stripes.filter((stripe) => isKnown(stripe.within_gigabits));
  const part = (label, name) => {
    const [own, all] = [total(split, name), total(split, "sent_gigabits")];
    const whose = split.length < stripes.length ? `, in ${split.length} of ${stripes.length} stripes` : "";
    return stat(label, rate(own), !split.length ? "needs switch data" : all ? `${quantity((100 * own) / all, "%")} of it${whose}` : "no traffic");
  };
  const counted = (label, name, detail) => stat(label, isKnown(total(nics, name)) ? scaled(total(nics, name), "/s").replace(/\s\/s/, "/s") : UNKNOWN, detail);
  const outOf = (label, good, all, detail) => stat(label, all ? `${number(good)} / ${number(all)}` : UNKNOWN, all ? detail : "needs switch data");
  return [
    stat("Sent by NICs", rate(total(rails, "sent_gigabits") ?? total(leaves, "from_hosts_gigabits")), `${number(total(nics, "measured") ?? 0)} of ${plural(total(nics, "nics") ?? 0, "NIC")} measured`),
    part("Within stripes", "within_gigabits"),
    part("Between stripes", "between_gigabits"),
    counted("Pause frames", "pauses_received_per_second", "received by NICs"),
    counted("CNPs", "cnps_per_second", "handled by NICs"),
    counted("Reordering", "reordered_per_second", "packets out of sequence"),
    outOf("Cabling", intent.cables_confirmed, intent.cables, "ports confirmed by LLDP"),
    outOf("BGP", intent.sessions_established, intent.sessions, "sessions established"),
  ];
}

export function incidentsPanel() {
  const node = panel("Open incidents", { flush: true });
  const entry = ({ id, severity, priority, summary, since }, until) =>
    el(
      "li",
      { "data-key": id },
      el("a.clamped", { href: incidentUrl(id), title: summary }, summary),
      el("span.figure", mark(severity, `P${priority}`), el("span.note", ` ${span(toMs(until) - toMs(since))}`)),
    );
  const show = ({ incidents, until }) =>
    render(node.body, incidents.length ? el("ul.entries", incidents.map((each) => entry(each, until))) : empty("None in the fabric"));
  return { node, show };
}

export function sendersPanel() {
  const node = panel("Who sends pause frames", { flush: true });
  const entry = (sender) => {
    const isNic = kindOf(sender.device) === "nic";
    const verdict = { true: mark("critical", "They start here"), false: "Paused itself, and passes them on", null: "As its NICs tell it" }[sender.starts];
    return el(
      "li",
      { "data-key": sender.device },
      el("span", isNic ? [el("strong", deviceLabel(sender.device)), sender.switch && [" to ", switchLink(sender.switch)]] : [switchLink(sender.switch), ` on ${plural(sender.links, "link")}`]),
      el("span.figure", `${number(sender.frames_per_second)}/s`),
      el("span.note.whole", verdict),
    );
  };
  function show({ pause_senders: senders, rails, leaves }) {
    const isCounted = [...rails, ...leaves].some((each) => isKnown(each.pauses_sent_per_second));
    render(node.body, senders.length ? el("ul.entries", senders.map(entry)) : empty(isCounted ? "Nobody" : "No pause counters"));
  }
  return { node, show };
}

export function intentPanel() {
  let isChecked;
  const differences = table({
    name: "cabling-and-bgp",
    key: (row) => `${row.kind} ${row.switch} ${row.port}`,
    atOnce: 20,
    nothing: () => (isChecked ? empty("As intended", "No cable, link or BGP session differs from the inventory.") : empty("Not checked", "This takes switch data and an inventory.")),
    columns: [
      { title: "Difference", value: (row) => row.kind, cell: (row) => mark("warning", DIFFERENCES[row.kind]) },
      { title: "Switch", value: (row) => row.switch, cell: (row) => switchLink(row.switch) },
      { title: "Port or peer", value: (row) => row.port },
      { title: "What is seen", value: (row) => row.text, wide: true },
    ],
  });
  const node = panel("Cabling and BGP against intent", { tools: [differences.csv], flush: true }, differences.node);
  function show({ intent }) {
    isChecked = intent.cables_confirmed + intent.sessions > 0;
    render(node.note, intent.differing > intent.differences.length && `the first ${intent.differences.length} of ${number(intent.differing)}`);
    differences.show(intent.differences);
  }
  return { node, show };
}
