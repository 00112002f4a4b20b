// Every incident with its ticket, and the silences that hold others back.

import { clock } from "../../shell/clock.js";
import { el, render } from "../../shell/dom.js";
import { moment, number, plural, span, toMs, words } from "../../shell/format.js";
import { incidentUrl } from "../../shell/links.js";
import { endingOf, incidentMark, mark, resolutionText } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { dropdown, panel, segmented, stat } from "../../shell/widgets.js";
import { commands } from "../parts/commands.js";
import { clusterPicker, findBox, isFound } from "../parts/filters.js";
import { silencesPanel } from "./silences.js";
import { ticketCell } from "./tickets.js";

const AT_ONCE = 1000;
const SHOWN = { all: "All", open: "Open", resolved: "Resolved" };
const SEVERITIES = { "": "Any", critical: "Critical", warning: "Warning" };

export const lasted = ({ open, since, time }) => (open ? clock.now() : toMs(time)) - toMs(since);

export async function showIncidents(page) {
  const { button, obstacle } = await commands(page);
  const clusters = clusterPicker(page);
  page.heading("Incidents", clusters.node, findBox(page, "Cause, device or ticket"), dropdown(page, "severity", "Severity", SEVERITIES), segmented(page, "show", "Show", SHOWN));

  const isFiltered = () => ["find", "severity", "cluster"].some((name) => page.query(name));
  const lists = {
    open: section("Open", () => (isFiltered() ? empty("No open incident matches") : empty("Nothing is open", "No fault needs a person now."))),
    resolved: section("Resolved", () => empty(isFiltered() ? "No resolved incident matches" : "None yet")),
  };
  const stats = el(".stats");
  const region = el(".stack", stats, lists.open.node, lists.resolved.node);
  page.root.append(region, page.query("run") ? "" : silencesPanel(page, button, obstacle));

  let latest;
  function draw() {
    if (!latest) return;
    clusters.offer(Object.values(latest).flatMap(({ items }) => items.map((incident) => incident.cluster)));
    render(stats, figures(latest.open.items));
    for (const [name, { node, list }] of Object.entries(lists)) {
      const { items, next } = latest[name];
      const found = items.filter((each) => isFound(page, each.summary, each.culprit, each.host, each.id, each.ticket_number, words(each.cause)));
      node.hidden = !["all", name].includes(page.choice("show", Object.keys(SHOWN)));
      render(node.note, next ? `${number(found.length)}, among the first ${number(AT_ONCE)}` : number(found.length));
      list.show(found);
    }
  }
  async function load(get) {
    const filter = { severity: page.choice("severity", Object.keys(SEVERITIES)), cluster: page.query("cluster"), limit: AT_ONCE };
    const [open, resolved] = await Promise.all([get("/incidents", { ...filter, open: true, order: "priority" }), get("/incidents", { ...filter, open: false })]);
    return { open, resolved };
  }
  page.watch(region, load, (answer) => ((latest = answer), draw()), { on: ["severity", "cluster"] });
  page.follow(draw, ["find", "show"]);
}

function figures(open) {
  const counted = (label, tone, test, detail) => stat(label, open.some(test) ? mark(tone, number(open.filter(test).length)) : "0", detail);
  const oldest = open.toSorted((a, b) => lasted(b) - lasted(a))[0];
  return [
    counted("Critical", "critical", (each) => each.severity === "critical", `${number(open.filter((each) => each.priority <= 2).length)} at P1 or P2`),
    counted("Warning", "warning", (each) => each.severity === "warning", `of ${plural(open.length, "open incident")}`),
    stat("Not acknowledged", number(open.filter((each) => !each.acknowledged_by).length), "nobody has said that they are on it"),
    counted("Tickets held up", "warning", (each) => ["waiting", "rejected", "folded"].includes(each.ticket_delivery), "waiting, rejected or folded"),
    stat("Oldest", oldest ? span(lasted(oldest)) : "–", oldest ? words(oldest.cause) : "nothing is open"),
  ];
}

function section(title, nothing) {
  const text = (title, name) => ({ title, only: "csv", value: (each) => each[name] });
  const last =
    title === "Open"
      ? { title: "On it", value: (each) => each.acknowledged_by }
      : { title: "Ended as", value: (each) => each.resolution, cell: (each) => (each.duplicate_of ? el("a", { href: incidentUrl(each.duplicate_of) }, "duplicate") : resolutionText(each)) };
  const list = table({
    name: `${title.toLowerCase()}-incidents`,
    key: (each) => each.id,
    atOnce: title === "Open" ? 100 : 25,
    nothing,
    columns: [
      { title: "Priority", value: (each) => each.priority, cell: (each) => (each.open ? incidentMark(each) : mark(endingOf(each)[0], `Was P${each.priority}`)) },
      { title: "Incident", wide: true, value: (each) => each.summary, cell: (each) => el("a", { href: incidentUrl(each.id) }, each.summary) },
      ...[text("Id", "id"), text("Severity", "severity"), text("Cause", "cause"), text("Culprit", "culprit"), text("Cluster", "cluster")],
      { title: "GPUs", numeric: true, value: (each) => each.affected_gpus },
      { title: "Since", value: (each) => each.since, cell: (each) => moment(each.since, { seconds: false }) },
      { title: title === "Open" ? "For" : "Lasted", numeric: true, value: (each) => Math.round(lasted(each) / 1000), cell: (each) => span(lasted(each)) },
      { title: "Ticket", value: (each) => each.ticket_number ?? each.ticket_delivery, cell: ticketCell },
      last,
    ],
  });
  const node = panel(title, { tools: [list.csv], flush: true }, list.node);
  node.classList.add("incident-list");
  return { node, list };
}
