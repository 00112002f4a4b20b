// The fabric at any moment: its topology, what is congested, who sends pause frames, and what differs from intent.

import { el, render } from "../shell/dom.js";
import { moment, span, toMs } from "../shell/format.js";
import { timeSlider } from "../shell/slider.js";
import { panel, segmented } from "../shell/widgets.js";
import { MEASURES } from "./fabric/measures.js";
import { figures, incidentsPanel, intentPanel, sendersPanel } from "./fabric/findings.js";
import { switchPanel } from "./fabric/switch.js";
import { topology } from "./fabric/topology.js";
import { trafficPanel } from "./fabric/traffic.js";
import { tunersPanel } from "./fabric/tuners.js";
import { clusterPicker } from "./parts/filters.js";

const OLD_MS = 120_000;

export default function (page) {
  const clusters = clusterPicker(page);
  const labels = Object.fromEntries(Object.entries(MEASURES).map(([name, { label }]) => [name, label]));
  const period = el("span.note");
  page.heading("Fabric", period, clusters.node);

  const [stats, drawing] = [el(".stats"), topology(page)];
  const [incidents, senders, traffic, intent] = [incidentsPanel(), sendersPanel(), trafficPanel(page), intentPanel()];
  const region = el(
    ".stack",
    stats,
    el(
      ".split",
      { style: { "--side": "340px" } },
      panel("Topology", { tools: [segmented(page, "colour", "Colour by", labels)] }, drawing.node),
      el(".stack.fabric-side", incidents.node, senders.node),
    ),
    switchPanel(page),
    traffic.node,
    intent.node,
  );
  page.root.append(timeSlider(page), region, tunersPanel(page));

  let whole;
  function draw() {
    if (!whole) return;
    clusters.offer([...whole.rails, ...whole.leaves].map((each) => each.cluster));
    const fabric = within(whole, clusters.has);
    render(period, describe(fabric));
    render(stats, figures(fabric));
    for (const part of [drawing, incidents, senders, traffic, intent]) part.show(fabric);
  }
  page.watch(region, (get) => get("/fabric", { at: page.query("at") }), (answer) => ((whole = answer), draw()), { on: ["at"] });
  page.follow(draw, ["cluster", "colour", "switch", "by"]);
}

function within(fabric, hasCluster) {
  const kept = (rows) => rows.filter((row) => hasCluster(row.cluster));
  const [rails, leaves, spines, stripes] = [fabric.rails, fabric.leaves, fabric.spines, fabric.stripes].map(kept);
  const others = new Set([...fabric.leaves, ...fabric.spines].filter((each) => !hasCluster(each.cluster)).map((each) => each.name));
  const senders = fabric.pause_senders.filter((sender) => !others.has(sender.switch));
  return { ...fabric, rails, leaves, spines, stripes, incidents: kept(fabric.incidents), pause_senders: senders };
}

function describe({ since, until, last_sample: last }) {
  if (!last) return `No NIC or switch had reported in the hours before ${moment(until)}`;
  const age = toMs(until) - toMs(last);
  if (age > OLD_MS) return el("span.mark.tone-warning", `The last sample is ${span(age)} older than this moment: ${moment(last)}`);
  return `Mean rates over the ${span(toMs(until) - toMs(since)).replace(/^1 min$/, "minute")} up to ${moment(until)}`;
}
