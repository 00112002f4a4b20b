// Spines above, and below them each stripe with a leaf for each of its rails.

import { el, keep, render, svg } from "../../shell/dom.js";
import { byName, isKnown, number, plural, quantity, scaled, words } from "../../shell/format.js";
import { mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { hideTooltip, showTooltip } from "../../shell/tooltip.js";
import { facts } from "../../shell/widgets.js";
import { DIFFERENCES } from "./findings.js";
import { MEASURES, brief } from "./measures.js";

const HEAT_STEPS = 5;
const MOST_ROOMY_LEAVES = 64;
const MOST_ROOMY_SPINES = 12;

export function topology(page) {
  const wires = keep(svg("svg.topology-wires", { "aria-hidden": "true" }));
  const node = keep(el(".topology", { onkeydown: walk }));
  let uplinks = [];
  const resizing = new ResizeObserver(() => wire(node, wires, uplinks, page.query("switch")));
  resizing.observe(node);
  page.signal.addEventListener("abort", () => resizing.disconnect());

  function show(fabric) {
    // A rail whose leaf is not known stands in its place.
    const cells = [...fabric.leaves, ...fabric.rails.filter((rail) => !rail.leaves.length)];
    if (!cells.length) return render(node, empty("No fabric to draw", "It appears once agents report RDMA NICs, or an inventory lists them."));
    const measure = MEASURES[page.choice("colour", Object.keys(MEASURES))];
    const top = [...cells, ...fabric.spines].reduce((most, each) => Math.max(most, measure.of(each) ?? 0), measure.least);
    const incidents = new Map(fabric.incidents.map((incident) => [incident.id, incident]));
    const differing = new Map(fabric.intent.differences.map((each) => [each.switch, DIFFERENCES[each.kind]]));
    const chosen = page.query("switch");
    const entry = cells.find((each) => each.name === chosen) ?? cells.find((each) => each.incidents.length) ?? cells[0];

    const box = (each, label) => {
      const [value, incident] = [measure.of(each), incidents.get(each.incidents[0])];
      const oddity = differing.get(each.name) ?? (each.links_down ? DIFFERENCES.link_down : null);
      const [tone, trouble] = incident ? [incident.severity, words(incident.cause)] : [oddity && "warning", oddity];
      const tell = ({ currentTarget }) => {
        const { right, bottom } = currentTarget.getBoundingClientRect();
        showTooltip(right - 12, bottom - 8, details(each, incidents, oddity));
      };
      return el(
        "button.topology-node",
        {
          ...{ type: "button", "data-key": titleOf(each), "data-switch": each.name, tabindex: each === entry ? 0 : -1 },
          class: [tone && `troubled tone-${tone}`, heatOf(value, top)].filter(Boolean).join(" "),
          "aria-label": [titleOf(each), `${number(value)} ${measure.unit}`, trouble].filter(Boolean).join(", "),
          "aria-current": each.name === chosen && "true",
          ...{ onpointerenter: tell, onfocus: tell, onpointerleave: hideTooltip, onblur: hideTooltip },
          onclick: () => each.name && page.set({ switch: each.name === chosen ? null : each.name }),
        },
        el("span.name", label),
        el("span.value", brief(value)),
      );
    };

    const isDense = cells.length > MOST_ROOMY_LEAVES;
    const severalClusters = new Set(cells.map((each) => each.cluster)).size > 1;
    const totals = new Map(fabric.stripes.map((each) => [stripeKey(each), each]));
    const stripe = ([key, members]) => {
      const { cluster, stripe: name } = members[0];
      const title = [severalClusters && cluster, name === null ? "All hosts" : `Stripe ${name}`].filter(Boolean).join(" · ");
      const label = (each) => (each.rail === null ? each.name : isDense ? each.rail : `rail ${each.rail}`);
      return el(
        ".topology-stripe",
        { "data-key": key, role: "group", "aria-label": title },
        el(".topology-leaves", members.toSorted((a, b) => byName(a.rail ?? a.name, b.rail ?? b.name)).map((each) => box(each, label(each)))),
        el(".topology-hosts", el("strong", title), el("span.note", stripeNote(members, totals.get(key), isDense))),
      );
    };
    const fewSpines = fabric.spines.length <= MOST_ROOMY_SPINES;
    render(
      node,
      el(
        ".topology-drawing",
        wires,
        fabric.spines.length > 0 &&
          el(".topology-spines", { class: !fewSpines && "dense", role: "group", "aria-label": "Spines" }, fabric.spines.map((each) => box(each, fewSpines ? each.name : (each.name.match(/\d+$/)?.[0] ?? "")))),
        el(".topology-stripes", { class: isDense && "dense" }, [...Map.groupBy(cells, stripeKey)].sort(([a], [b]) => byName(a, b)).map(stripe)),
      ),
      legend(measure, top, fabric.spines.length > 0),
    );
    uplinks = fabric.uplinks;
    wire(node, wires, uplinks, chosen);
  }

  return { node, show };
}

const stripeKey = ({ cluster, stripe }) => `${cluster} ${stripe}`;
const heatOf = (value, top) => (!isKnown(value) ? "unread" : value < top / 200 ? "" : `heat-${Math.min(HEAT_STEPS - 1, Math.floor((HEAT_STEPS * value) / top))}`);
const titleOf = ({ name, stripe, rail }) => [name, isKnown(stripe) && `stripe ${stripe}`, isKnown(rail) && `rail ${rail}`].filter(Boolean).join(", ");

function stripeNote(members, total, isDense) {
  const sent = isKnown(total?.sent_gigabits) && scaled(total.sent_gigabits * 1e9, "b/s");
  const within = total?.sent_gigabits > 0 && isKnown(total.within_gigabits) && `${quantity((100 * total.within_gigabits) / total.sent_gigabits, "%")} within`;
  const nics = plural(members.reduce((count, each) => count + each.nics, 0), "NIC");
  return isDense ? sent : [nics, sent, within].filter(Boolean).join(" · ");
}

const details = (each, incidents, oddity) => [
  el("strong", titleOf(each)),
  each.incidents.slice(0, 3).map((id) => mark(incidents.get(id).severity, words(incidents.get(id).cause))),
  oddity && mark("warning", oddity),
  facts([
    ["Links", `${number(each.nics ?? each.links)}${each.links_down ? `, ${each.links_down} down` : ""}`],
    ...Object.values(MEASURES).map(({ label, unit, of }) => [label, isKnown(of(each)) && quantity(of(each), unit)]),
  ]),
];

const legend = ({ unit }, top, hasUplinks) =>
  el(
    ".key",
    el("span.topology-scale", "0", Array.from({ length: HEAT_STEPS }, (_, step) => el("i", { class: `heat-${step}` })), `${brief(top)} ${unit}`),
    mark("critical", "Critical incident"),
    mark("warning", "Warning, or not as intended"),
    hasUplinks && [el("span.topology-sample.paused", "Paused uplink"), el("span.topology-sample.down", "Uplink or its BGP down")],
  );

/** Draws the uplinks between the boxes, wherever the layout has put them. */
function wire(node, wires, uplinks, chosen) {
  const origin = wires.getBoundingClientRect();
  const boxes = new Map([...node.querySelectorAll("[data-switch]")].map((box) => [box.dataset.switch, box]));
  const firstRow = node.querySelector(".topology-stripe")?.offsetTop;
  const paths = {};
  for (const { leaf, spine, state } of uplinks) {
    if (!boxes.has(leaf) || !boxes.has(spine)) continue;
    const kind = state !== "ok" ? state : [leaf, spine].includes(chosen) ? "chosen" : "ok";
    // A healthy uplink of a lower row would only cross the rows above.
    if (kind === "ok" && boxes.get(leaf).closest(".topology-stripe").offsetTop !== firstRow) continue;
    const [below, above] = [leaf, spine].map((name) => boxes.get(name).getBoundingClientRect());
    const point = (box, y) => `${(box.left + box.width / 2 - origin.left).toFixed(1)} ${(y - origin.top).toFixed(1)}`;
    paths[kind] = `${paths[kind] ?? ""}M${point(above, above.bottom)}L${point(below, below.top)}`;
  }
  render(wires, ["ok", "chosen", "paused", "down"].map((kind) => svg("path", { class: kind, d: paths[kind] })));
}

/** The drawing is one stop for Tab, and the arrow keys move within it. */
function walk(event) {
  const boxes = [...event.currentTarget.querySelectorAll(".topology-node")];
  const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
  if (!boxes.includes(event.target) || !(across || down)) return;
  event.preventDefault();
  const from = event.target.getBoundingClientRect();
  const distance = (box) => {
    const to = box.getBoundingClientRect();
    const ahead = down * (to.top - from.top);
    return ahead > 1 ? 100 * ahead + Math.abs(to.left - from.left) : Infinity;
  };
  const nearest = () => boxes.map((box) => [distance(box), box]).filter(([far]) => far < Infinity).sort(([a], [b]) => a - b)[0]?.[1];
  (across ? boxes[boxes.indexOf(event.target) + across] : nearest())?.focus();
}
