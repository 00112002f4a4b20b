// A host, GPU or MIG instance: its status and why, and what and where it is.

import { clock } from "../../shell/clock.js";
import { el, render } from "../../shell/dom.js";
import { moment, quantity, span, toMs, words } from "../../shell/format.js";
import { address, exploreUrl, incidentUrl } from "../../shell/links.js";
import { STATUSES, gpuName, mark, reasonsText, toneOf, usableText } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { facts, panel } from "../../shell/widgets.js";
import { railName } from "../overview/fleet.js";

const MEANINGS = {
  active: "Its utilisation or its memory in use is at or above the limit for idle, and no rule holds it in warning.",
  idle: "Its utilisation and its memory in use are both under the limits for idle.",
  capped: "Its power limit is holding its clocks down. That is usual under load, and opens no incident.",
  agent_missing: "No sample of it has come for longer than is allowed. Any reasons are the last known.",
  lost: "It has fallen off the bus, though its host may still report. Any other reasons are the last known.",
  pending: "Its host is declared stopped, booting, rebooting, resizing or powered off. Any reasons are the last known.",
};

export function deviceView(page, subject, found) {
  const isGpu = subject.kind === "gpu";
  const link = (kind, name, text, more, tag = "a") => el(tag, { href: exploreUrl(kind, name, { ...subject.range(), ...more }) }, text);
  const gpus = gpuTable(link);
  const status = isGpu ? panel("Status") : panel("GPUs", { tools: [gpus.csv], flush: true });
  const about = panel(isGpu ? "GPU" : "Host");
  const top = el(".split.explorer-device", status, about);
  let known;

  function drawHeading() {
    if (!known) return;
    const name = isGpu ? gpuName({ ...known, instance: subject.instance() }) : known.host;
    const crumb = (kind) => link(kind, known[kind], known[kind], {}, "a.crumb");
    page.title(isGpu ? `${known.host} ${name}` : name);
    render(subject.heading, crumb("cluster"), isGpu && crumb("host"), name);
  }

  page.root.append(top);
  page.follow(drawHeading, subject.on);
  page.watch(
    top,
    (get) => get(`/${subject.kind}s/${encodeURIComponent(subject.name)}`, { at: subject.at() }),
    (device) => {
      const instance = subject.instance();
      if (!known) found();
      known = device;
      drawHeading();
      render(status.note, subject.at() && `at ${moment(subject.at())}`);
      const now = subject.at() ? toMs(subject.at()) : clock.now();
      if (isGpu) {
        render(status.body, el(".explorer-why", verdict(device, instance, now), instances(device, instance, link), causes(device)));
        render(about.body, facts([...gpuFacts(device), ...placeFacts(device, subject)]));
      } else {
        gpus.show(device.statuses);
        render(status.body, gpus.node);
        render(about.body, el(".explorer-why", facts(placeFacts(device, subject)), causes(device)));
      }
    },
    { on: subject.on },
  );
}

function verdict({ statuses }, instance, now) {
  const urgency = (each) => Object.keys(STATUSES).indexOf(toneOf(each));
  const [own] = statuses.filter((each) => instance === null || String(each.instance) === instance).sort((a, b) => urgency(a) - urgency(b));
  if (!own) return el("p.muted", `It has no status at this time: it was ${instance === null ? "retired" : "removed"}, or had yet to report.`);
  const tone = toneOf(own);
  return [
    el(
      "p.explorer-verdict",
      mark(tone, [STATUSES[tone], tone !== "capped" && own.reasons.length > 0 && `: ${reasonsText(own.reasons)}`]),
      el("span.note", `for ${span(now - toMs(own.since))}, since ${moment(own.since)}`),
    ),
    MEANINGS[tone] && !own.reasons.includes("load_unknown") && el("p.muted", MEANINGS[tone]),
    own.usable === false && el("p", el("strong", "Not usable"), !["lost", "agent_missing", "pending"].includes(tone) && ": a critical incident of its own or its host's holds it."),
  ];
}

function instances({ gpu, statuses }, chosen, link) {
  const all = statuses.filter((each) => each.instance !== null);
  const button = (instance, text) => link("gpu", gpu, text, { instance }, String(instance) === String(chosen) ? "a.button.chosen" : "a.button");
  return all.length > 0 && el(".controls", button(null, "Whole GPU"), all.map((each) => button(each.instance, mark(toneOf(each), `MIG ${each.instance}`))));
}

/** On a host's page, which of its GPUs a rule is raised on. */
function ownerOf({ device }, { gpu, statuses }) {
  const owner = !gpu && statuses.find((each) => device === `gpu/${each.gpu}`);
  return owner ? `${gpuName({ ...owner, instance: null })}, ` : "";
}

const causes = ({ signals, incidents, ...device }) => [
  signals.length > 0 &&
    el(
      "div",
      { "data-key": "signals" },
      el("h3.note", "Raised rules"),
      signals.map((each) => el("p", mark(each.severity, ownerOf(each, device) + words(each.rule)), each.text && `: ${each.text} `, el("span.note", ` since ${moment(each.since)}`))),
    ),
  incidents.length > 0 &&
    el(
      "div",
      { "data-key": "incidents" },
      el("h3.note", "Open incidents"),
      incidents.map((each) => el("p", { "data-key": each.id }, mark(each.severity, `P${each.priority} `), el("a", { href: incidentUrl(each.id) }, each.summary))),
    ),
];

const gpuFacts = (gpu) => [
  ["UUID", el("span.mono", gpu.gpu)],
  ["Serial", [gpu.serial, gpu.pci_address && `PCI ${gpu.pci_address}`].filter(Boolean).join(" · ")],
  ["Slows at", gpu.slowdown_temperature_celsius && quantity(gpu.slowdown_temperature_celsius, "°C")],
  ["Fabric", gpu.links.map((link) => [...new Set([link.nic, railName(link), link.leaf])].filter(Boolean).join(" · ")).join("; ")],
];

const placeFacts = (device, subject) => [
  ["Model", [device.model, device.driver_version && `driver ${device.driver_version}`, device.vbios_version && `VBIOS ${device.vbios_version}`].filter(Boolean).join(" · ")],
  ["Cluster", el("a", { href: address([], { cluster: device.cluster, at: subject.at() }), title: "Show on the map" }, device.cluster)],
  ["Rack", [device.rack, device.nvlink_domain && `NVLink domain ${device.nvlink_domain}`].filter(Boolean).join(" · ")],
];

const gpuTable = (link) =>
  table({
    name: "gpus",
    key: (gpu) => `${gpu.gpu} ${gpu.instance}`,
    nothing: () => empty("No GPUs at this time"),
    columns: [
      { title: "GPU", value: gpuName, cell: (gpu) => link("gpu", gpu.gpu, gpuName(gpu), { instance: gpu.instance }) },
      { title: "Status", value: (gpu) => STATUSES[toneOf(gpu)], cell: (gpu) => mark(toneOf(gpu)) },
      { title: "Usable", value: usableText },
      { title: "Reasons", value: (gpu) => reasonsText(gpu.reasons) || null, wide: true },
      { title: "UUID", value: (gpu) => gpu.gpu, only: "csv" },
      { title: "Since", value: (gpu) => gpu.since, cell: (gpu) => moment(gpu.since) },
    ],
  });
