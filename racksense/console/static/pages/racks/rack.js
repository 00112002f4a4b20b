// One rack: its trays as they stand, what is wrong, its firmware and its feeds.

import { el, render } from "../../shell/dom.js";
import { byName, moment, number, plural, quantity, span } from "../../shell/format.js";
import { address, exploreUrl } from "../../shell/links.js";
import { mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel, stat } from "../../shell/widgets.js";
import { bankMark, loadMeter, meterKey } from "../parts/banks.js";
import { commands } from "../parts/commands.js";
import { deviceLink } from "../parts/devices.js";
import { TRAY_STATES, forgetting, holder, rackMark, stacked } from "./states.js";

export async function showRack(page, name) {
  const { button, obstacle } = await commands(page);
  const [stats, buttons] = [el(".stats"), el(".controls")];
  page.title(`Rack ${name}`);
  page.heading([el("a.trail", { href: address(["racks"]) }, "Racks"), el("span.trail", " / "), name], obstacle, buttons);

  const [firmware, feeds] = [firmwareTable(), feedTable()];
  const elevation = panel("Trays", { note: "Placed by name, in an NVL72's order" });
  const problems = panel("What is wrong", { flush: true });
  const feeding = panel("Feeds", { tools: [meterKey(), feeds.csv], flush: true }, feeds.node);
  const region = el(
    ".stack",
    stats,
    el(".rack-columns", elevation, el(".stack", problems, panel("Firmware", { tools: [firmware.csv], flush: true }, firmware.node), feeding)),
  );
  page.root.append(region);

  const path = `/racks/${encodeURIComponent(name)}`;
  let last;
  function show(rack) {
    const isFirst = !last;
    last = [rack];
    render(stats, figures(rack));
    render(buttons, repairButton(rack, path, button));
    render(elevation.body, trays(rack));
    const lines = [...new Set([...rack.reasons, ...rack.objections])].map((text) => el("li", el("span.whole", text)));
    problems.hidden = !lines.length;
    render(problems.body, el("ul.entries", lines));
    firmware.show(versions(rack));
    if (!isFirst) return;
    // On its own, since racks come from the pipeline and must show while the history is away.
    page.watch(feeding.body, (get) => get("/banks", { run: null, rack: rack.rack }), ({ items }) => feeds.show(items), { on: [] });
  }
  page.watch(region, (get) => get(path, { run: null }).catch(forgetting(last, ([rack]) => show(rack))), show, { on: [] });
}

const figures = (rack) => [
  stat("State", rackMark(rack), `last changed ${moment(rack.time, { seconds: false })}`),
  stat("Usable GPUs", `${rack.usable_gpus} / ${rack.gpus}`, `${plural(rack.compute_states.length, "compute tray")}, ${plural(rack.switch_states.length, "switch tray")}`),
  stat("Held by", holder(rack), rack.customer && `for ${rack.customer}`),
  stat("Rack", rack.rack, `in cluster ${rack.cluster}`),
  stat("Age of the data", rack.stale ? mark("warning", span(rack.age_seconds * 1000)) : span(rack.age_seconds * 1000), rack.stale ? "the pipeline has stopped or is behind" : "since it was last checked"),
];

function repairButton({ domain, in_repair: done, policy }, path, button) {
  const [text, effect] = done
    ? ["Return to service", `${domain} comes back if it is whole and its firmware matches.`]
    : ["Take out for repair", `${domain} goes down${policy ? ", is drained," : ""} and can't be launched until it is returned.`];
  return button(text, () => ({ title: `${text}?`, text: effect, confirm: text, request: () => [`${path}/repair`, { done }], done: done ? `${domain} is back.` : `${domain} is in repair.` }));
}

function trays(rack) {
  const odd = Map.groupBy(rack.odd_firmware, (each) => each.tray);
  const ofKind = (kind) => rack.trays.filter((tray) => tray.kind === kind).sort((a, b) => byName(a.name, b.name));
  const row = ({ name, kind, state, why, gpus }) => {
    const [tone, label] = TRAY_STATES[state];
    const differs = odd.get(name)?.map((each) => each.component).join(", ");
    return el(
      "li",
      { "data-key": name, class: `tray-${kind} tone-${tone} ${state === "ok" ? "" : "troubled"}`, title: why || null },
      kind === "compute" ? el("a", { href: exploreUrl("host", name) }, name) : el("span", name),
      kind === "compute" ? el("span.tray-gpus", { role: "img", "aria-label": plural(gpus, "GPU") }, Array.from({ length: Math.min(gpus, 8) }, () => el("i"))) : el("span.note", "NVLink switch"),
      el("span.note", differs && mark("capped", `Odd ${differs}`)),
      mark(tone, label),
    );
  };
  return el("ol.elevation", stacked(ofKind("compute"), ofKind("switch")).map(row));
}

/** A row for each version of each component, the odd ones first. */
function versions({ trays, odd_firmware: odd }) {
  const installed = trays.flatMap((tray) => tray.firmware.map((each) => ({ ...each, kind: tray.kind, tray: tray.name })));
  const rows = [...Map.groupBy(installed, (each) => JSON.stringify([each.kind, each.component, each.version])).values()].map((same) => {
    const names = [...new Set(same.map((each) => each.tray))];
    const differing = odd.find((each) => each.component === same[0].component && names.includes(each.tray) && each.usual !== same[0].version);
    return { ...same[0], names, usual: differing?.usual };
  });
  return rows.sort((a, b) => !a.usual - !b.usual || byName(a.component, b.component));
}

const firmwareTable = () =>
  table({
    name: "firmware",
    key: (row) => `${row.kind} ${row.component} ${row.version}`,
    nothing: () => empty("No firmware reported"),
    columns: [
      { title: "Component", value: (row) => row.component },
      { title: "Version", value: (row) => row.version, cell: (row) => el("span.mono", row.version) },
      { title: "Against its peers", value: (row) => row.usual && `differs from ${row.usual}`, cell: (row) => (row.usual ? mark("capped", `Differs from ${row.usual}`) : el("span.muted", "Usual")) },
      { title: "Trays", wide: true, value: (row) => row.names.join(" "), cell: (row) => (row.usual ? row.names.join(", ") : plural(row.names.length, `${row.kind} tray`)) },
    ],
  });

const feedTable = () =>
  table({
    name: "feeds",
    key: (bank) => bank.feed,
    nothing: () => empty("No feeds", "The inventory names each host's."),
    columns: [
      { title: "Bank", value: (bank) => bank.feed, cell: (bank) => deviceLink(`breaker/${bank.feed}`) },
      { title: "State", value: (bank) => bank.state, cell: bankMark },
      { title: "Load", wide: true, value: (bank) => bank.load_percent, cell: loadMeter },
      { title: "Current", numeric: true, value: (bank) => bank.current_amps, cell: (bank) => `${number(bank.current_amps)} / ${quantity(bank.rated_amps, "A")}` },
    ],
  });
