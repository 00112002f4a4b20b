// The GPU map: its controls, its legend, and what a cell tells and leads to.

import { get } from "../../shell/api.js";
import { el, render } from "../../shell/dom.js";
import { moment, number, quantity } from "../../shell/format.js";
import { exploreUrl } from "../../shell/links.js";
import { STATUSES, gpuName, mark, reasonsText, toneOf } from "../../shell/marks.js";
import { hourBefore } from "../../shell/range.js";
import { navigate } from "../../shell/router.js";
import { momentOf } from "../../shell/slider.js";
import { empty } from "../../shell/states.js";
import { dropdown, panel, segmented } from "../../shell/widgets.js";
import { COLOURINGS, scaleOf } from "./colourings.js";
import { Fleet, GROUPINGS, railName, slowRails } from "./fleet.js";
import { honeycomb } from "./honeycomb.js";

const ZOOMS = ["1", "2", "4", "8"];
const ZOOM_FROM_CELLS = 1000;
const SLOW_RAILS_NAMED = 3;

/** `answered` is called with each answer or failure. */
export function mapPanel(page, scope, answered) {
  let fleet, colouring;
  const chosenColouring = () => COLOURINGS[page.choice("colour", Object.keys(COLOURINGS))];
  const comb = honeycomb(page, { card: (gpu) => card(gpu, colouring), open: (gpu, inNewTab) => open(gpu, page.query("at"), inNewTab) });
  const legend = el(".map-legend");
  const nothing = el(".map-nothing");
  const labels = Object.fromEntries(Object.entries(COLOURINGS).map(([name, { label }]) => [name, label]));
  const tools = [dropdown(page, "group", "Group by", GROUPINGS), segmented(page, "colour", "Colour by", labels)];
  const node = panel("GPU map", { tools, flush: true }, comb.node, legend, nothing);
  node.classList.add("map");

  function draw() {
    if (!fleet) return;
    const cluster = page.query("cluster");
    render(
      node.note,
      page.query("at") && el("b.map-past", moment(momentOf(page))),
      cluster && el("button.subtle", { title: "Show every cluster", onclick: () => page.set({ cluster: null }) }, `${cluster} ✕`),
    );
    comb.node.hidden = legend.hidden = !fleet.size;
    render(nothing, !fleet.size && whyEmpty(page));
    if (!fleet.size) return;
    let grouping = page.choice("group", Object.keys(GROUPINGS));
    let groups = fleet.groups(grouping);
    // Without an inventory, one nameless heap would say less than the hosts do.
    const lacking = groups.every((group) => group.isOther) && grouping;
    if (lacking) groups = fleet.groups((grouping = "host"));
    const slow = colouring === COLOURINGS.nic ? slowRails(grouping === "rail" ? groups : fleet.groups("rail")) : [];
    const scale = colouring.metric && scaleOf(colouring, fleet.cells.value);
    const picked = page.choice("status", [null, ...Object.keys(STATUSES)]);
    const zoom = page.choice("zoom", ZOOMS);
    const slowRail = (rail) =>
      el("button.subtle", { "data-key": rail.name, onclick: () => setTimeout(comb.visit, 0, rail.cells[0]) }, mark("warning", `${rail.name}: ${quantity(100 * rail.shortfall, "%")} slower`));
    render(
      legend,
      scale && el("span.map-scale", number(scale.low), el("i", { style: { background: `linear-gradient(to right, ${scale.stops})` } }), quantity(scale.high, colouring.unit)),
      scale && fleet.cells.value.includes(null) && el("span", el("i.map-key.unknown"), "No reading"),
      !scale && el("span", el("i.map-key.touched"), "In an open incident"),
      fleet.cells.instance.some((instance) => instance !== null) && el("span", el("i.map-key.instance"), "MIG instance"),
      lacking && el("span", `By host, since no inventory names a ${lacking}`),
      slow.slice(0, SLOW_RAILS_NAMED).map(slowRail),
      slow.length > SLOW_RAILS_NAMED && el("span", `and ${number(slow.length - SLOW_RAILS_NAMED)} more`),
      el("span.map-keys", "Arrows move · N next in trouble · Enter opens"),
      (fleet.size > ZOOM_FROM_CELLS || zoom !== ZOOMS[0]) && zoomButtons(page, zoom),
    );
    comb.show({ fleet, groups, scale, unit: colouring.unit, picked, zoom: +zoom, byHost: grouping !== "rail" });
  }

  page.follow(draw, ["group", "status", "zoom"]);
  page.watch(
    node.body,
    (ask) => ask("/map", { ...scope(), metric: chosenColouring().metric }).finally(answered),
    (answer) => {
      [fleet, colouring] = [new Fleet(answer), chosenColouring()];
      draw();
    },
    { on: ["at", "cluster", "colour"] },
  );
  return node;
}

function whyEmpty(page) {
  if (page.query("cluster")) return empty("No GPUs in this cluster");
  if (page.query("at")) return empty("No GPU had reported by then", "Slide to a later moment.");
  return empty("No GPU has reported yet", "They appear here within seconds of an agent's first sample. If none does, run racksense doctor.");
}

function zoomButtons(page, zoom) {
  const button = (text, label, next) =>
    el("button", { "aria-label": label, title: label, disabled: !next, onclick: () => page.set({ zoom: next === ZOOMS[0] ? null : next }) }, text);
  return el(".segmented", button("−", "Zoom out", ZOOMS[ZOOMS.indexOf(zoom) - 1]), button("+", "Zoom in", ZOOMS[ZOOMS.indexOf(zoom) + 1]));
}

function card(gpu, { metric, label, unit }) {
  const place = [gpu.cluster, gpu.rack && `rack ${gpu.rack}`, gpu.rail && railName(gpu.rail)?.toLowerCase()];
  return [
    el("strong", `${gpu.host} · ${gpuName(gpu)}`),
    el("div", mark(toneOf(gpu)), toneOf(gpu) !== "capped" && gpu.reasons.length > 0 && `: ${reasonsText(gpu.reasons)}`),
    metric && el("div", `${label}: `, el("b", gpu.value === null ? "no reading" : quantity(gpu.value, unit))),
    el(".muted", place.filter(Boolean).join(" · ")),
    gpu.incident && el(".map-incident", mark(gpu.incident.severity, `P${gpu.incident.priority}`), ` ${gpu.incident.summary}`),
  ];
}

/** The map leaves ids out, which would be most of its size. Failing the look-up, the host's page lists them. */
async function open({ host, index, instance, place }, at, inNewTab) {
  const { items } = await get("/gpus", { host, at, limit: 1000 }).catch(() => ({ items: [] }));
  const gpu = index === null ? items[place] : items.find((each) => each.index === index && each.instance === instance);
  const url = gpu ? exploreUrl("gpu", gpu.gpu, { instance, ...hourBefore(at) }) : exploreUrl("host", host, hourBefore(at));
  if (inNewTab) window.open(url);
  else navigate(url);
}
