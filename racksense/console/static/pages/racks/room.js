// Every rack, drawn small and listed, and the reservations that hold them.

import { el, render, svg } from "../../shell/dom.js";
import { byName, number, plural, span } from "../../shell/format.js";
import { address } from "../../shell/links.js";
import { mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel, segmented, stat } from "../../shell/widgets.js";
import { clusterPicker, findBox, isFound } from "../parts/filters.js";
import { RACK_STATES, TRAY_STATES, UNFIT, forgetting, holder, isUnfit, noRacks, rackMark, stacked } from "./states.js";

const MOST_RACKS = 10_000;
const MOST_ROOMY = 12;
const VIEWS = {
  all: ["All", () => true],
  trouble: ["Need attention", (rack) => rack.state !== "whole" || isUnfit(rack)],
  reserved: ["Held", (rack) => rack.policy],
  free: ["Free", (rack) => !rack.policy && !rack.in_repair],
};

const rackUrl = (rack) => address(["racks", rack.domain]);
const total = (racks, name) => racks.reduce((count, rack) => count + rack[name], 0);
const urgency = (rack) => Object.keys(RACK_STATES).indexOf(rack.state) - isUnfit(rack) / 2;
const why = (rack) => (rack.reasons.length ? rack.reasons : rack.objections).join("; ");

export function showRacks(page) {
  const clusters = clusterPicker(page);
  const labels = Object.fromEntries(Object.entries(VIEWS).map(([name, [label]]) => [name, label]));
  const live = page.query("run") && el("span.note", "Racks are always those of the live run.");
  page.heading("Racks", live, clusters.node, findBox(page, "Rack or reservation"), segmented(page, "show", "Show", labels));

  let all;
  const nothing = () => (all.length ? empty("No rack matches") : empty(...noRacks()));
  const [list, held, stats, key] = [rackTable(nothing), reservationTable(), el(".stats"), el(".key")];
  const room = panel("Trays", { note: "Racks in trouble come first", tools: [key] });
  const region = el(
    ".stack",
    stats,
    room,
    panel("Racks", { tools: [list.csv], flush: true }, list.node),
    panel("Reservations", { tools: [held.csv], flush: true }, held.node),
  );
  page.root.append(region);

  function draw() {
    if (!all) return;
    clusters.offer(all.map((rack) => rack.cluster));
    const here = all.filter((rack) => clusters.has(rack.cluster));
    const shown = here
      .filter(VIEWS[page.choice("show", Object.keys(VIEWS))][1])
      .filter((rack) => isFound(page, rack.rack, rack.domain, rack.reservation, rack.customer))
      .sort((a, b) => urgency(a) - urgency(b) || byName(a.domain, b.domain));
    render(stats, figures(here));
    // Small racks have a mark without its word, and trays too thin to need a key.
    const marks = shown.length > MOST_ROOMY ? [...Object.values(RACK_STATES).slice(0, -1), UNFIT] : [...Object.values(TRAY_STATES), ["switch", "Switch tray, OK"]];
    render(key, marks.map((each) => mark(...each)));
    render(room.body, shown.length ? el(".room", { class: shown.length > MOST_ROOMY && "dense" }, shown.map(miniature)) : nothing());
    list.show(shown);
    held.show([...Map.groupBy(here.filter((rack) => rack.reservation), (rack) => rack.reservation).values()]);
  }
  const show = (racks) => ((all = racks), draw());
  const load = (get) => get("/racks", { run: null, limit: MOST_RACKS }).catch(forgetting(all, show));
  page.watch(region, load, ({ items }) => show(items), { on: [] });
  page.follow(draw);
}

function figures(racks) {
  const count = (test) => racks.filter(test).length;
  const inState = (state, detail) => {
    const [found, [tone, label]] = [count((rack) => rack.state === state), RACK_STATES[state]];
    return stat(label, found ? mark(tone, number(found)) : "0", detail);
  };
  const stale = count((rack) => rack.stale);
  return [
    stat("Usable GPUs", `${number(total(racks, "usable_gpus"))} / ${number(total(racks, "gpus"))}`, `in ${plural(racks.length, "rack")}`),
    inState("whole", count(isUnfit) ? `${count(isUnfit)} unfit to launch` : "with every tray at work"),
    inState("degraded", "with a tray out"),
    inState("draining", "being emptied"),
    inState("down", "with no usable GPU"),
    inState("unknown", stale ? `${stale} not checked: is the pipeline running?` : "with a tray overdue"),
    stat("Ready to launch", number(count((rack) => rack.state === "whole" && !isUnfit(rack) && !rack.policy)), "free, whole and fit"),
  ];
}

/** One path for each kind and state of tray, so that a thousand racks stay light. A tray in trouble is also wider. */
function miniature(rack) {
  const of = (kind) => rack[`${kind}_states`].map((state) => [kind, state]);
  const trays = stacked(of("compute"), of("switch"));
  const paths = {};
  trays.forEach(([kind, state], row) => {
    const inset = state !== "ok" ? 0 : 8;
    const name = `${kind} tone-${TRAY_STATES[state][0]}`;
    paths[name] = `${paths[name] ?? ""}M${inset} ${row + 0.12}h${100 - 2 * inset}v.76H${inset}z`;
  });
  const usable = `${rack.usable_gpus}/${rack.gpus}`;
  return el(
    "a.room-rack",
    {
      ...{ href: rackUrl(rack), "data-key": `${rack.cluster} ${rack.domain}`, class: `rack-${rack.state}` },
      title: [`${rack.domain}: ${rack.state}, ${usable} GPUs usable`, holder(rack), why(rack)].filter(Boolean).join("\n"),
    },
    el("strong", rack.domain),
    svg("svg", { viewBox: `0 0 100 ${trays.length || 1}`, preserveAspectRatio: "none", "aria-hidden": "true" }, Object.entries(paths).map(([name, d]) => svg("path", { class: name, d }))),
    rackMark(rack),
    el("span.note", `${usable} GPUs usable`),
    el("span.note", holder(rack)),
    el("span.why.clamped", why(rack)),
  );
}

const rackTable = (nothing) =>
  table({
    name: "racks",
    key: (rack) => `${rack.cluster} ${rack.domain}`,
    atOnce: 12,
    nothing,
    columns: [
      { title: "Domain", value: (rack) => rack.domain, cell: (rack) => el("a", { href: rackUrl(rack) }, rack.domain) },
      { title: "Rack", value: (rack) => rack.rack },
      { title: "Cluster", value: (rack) => rack.cluster },
      { title: "State", value: (rack) => rack.state, cell: rackMark },
      { title: "Usable GPUs", numeric: true, value: (rack) => rack.usable_gpus, cell: (rack) => `${rack.usable_gpus} / ${rack.gpus}` },
      { title: "GPUs", only: "csv", value: (rack) => rack.gpus },
      { title: "Held by", value: holder },
      { title: "Age", numeric: true, value: (rack) => rack.age_seconds, cell: (rack) => span(rack.age_seconds * 1000) },
      { title: "Why", wide: true, value: why, cell: (rack) => el(".clamped", why(rack)) },
    ],
  });

/** A row is the racks of one reservation. */
const reservationTable = () =>
  table({
    name: "reservations",
    key: ([first]) => first.reservation,
    nothing: () => empty("No reservations", el("code", "racksense rack launch NAME"), " reserves whole racks."),
    columns: [
      { title: "Name", value: ([first]) => first.reservation, cell: ([first]) => el("a", { href: address(["racks"], { find: first.reservation }) }, first.reservation) },
      { title: "Customer", value: ([first]) => first.customer },
      { title: "On a fault", value: ([first]) => first.policy },
      { title: "Whole racks", numeric: true, value: (racks) => racks.filter((rack) => rack.state === "whole").length, cell: (racks) => `${racks.filter((rack) => rack.state === "whole").length} / ${racks.length}` },
      { title: "Usable GPUs", numeric: true, value: (racks) => total(racks, "usable_gpus"), cell: (racks) => `${number(total(racks, "usable_gpus"))} / ${number(total(racks, "gpus"))}` },
      { title: "Domains", wide: true, value: (racks) => racks.map((rack) => rack.domain).join(" "), cell: (racks) => el(".clamped", racks.map((rack) => rack.domain).join(", ")) },
    ],
  });
