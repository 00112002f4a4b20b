// What is wrong, where, and since when.

import { el, render } from "../shell/dom.js";
import { moment, number, plural, quantity, scaled, span, toMs } from "../shell/format.js";
import { incidentUrl } from "../shell/links.js";
import { STATUSES, countsByTone, incidentMark, mark } from "../shell/marks.js";
import { momentOf, timeSlider } from "../shell/slider.js";
import { empty } from "../shell/states.js";
import { panel, stat } from "../shell/widgets.js";
import { mapPanel } from "./overview/map.js";
import { troublePanel } from "./overview/trouble.js";

const INCIDENTS_LISTED = 50;
const HEAD_START_MS = 2000;
const ON = { on: ["at", "cluster"] };

export default function (page) {
  const scope = () => ({ at: page.query("at"), cluster: page.query("cluster") });
  // In a large fleet the other queries would hold up the map, so it gets a head start.
  const { promise: afterMap, resolve: goOn } = Promise.withResolvers();
  setTimeout(goOn, HEAD_START_MS);
  const map = mapPanel(page, scope, () => requestAnimationFrame(() => setTimeout(goOn)));
  const figures = el(".stats");
  const statuses = panel("GPUs by status");
  const incidents = panel("Open incidents", { flush: true });
  let overview;

  page.root.append(
    el("h1.unseen", "Overview"),
    el(".overview-fold", figures, el(".split", el(".stack", map, timeSlider(page)), el(".stack", statuses, incidents))),
    troublePanel(page, scope, afterMap),
  );
  const drawStatuses = () => overview && render(statuses.body, statusRows(page, overview));
  page.follow(drawStatuses, ["status"]);
  page.follow(() => page.title(page.query("at") ? `Overview at ${moment(momentOf(page))}` : "Overview"), ["at"]);
  page.watch(
    [figures, statuses.body],
    (get) => afterMap.then(() => get("/overview", scope())),
    (answer) => {
      overview = answer;
      render(figures, stats(overview));
      drawStatuses();
    },
    ON,
  );
  page.watch(
    incidents.body,
    (get) => get("/incidents", { ...scope(), open: true, order: "priority", limit: INCIDENTS_LISTED }),
    ({ items, next }) => {
      render(incidents.note, next && `the ${INCIDENTS_LISTED} most urgent`);
      const rows = items.map((incident) => incidentRow(incident, momentOf(page)));
      render(incidents.body, rows.length ? rows : empty("No open incidents"));
    },
    ON,
  );
}

function stats(overview) {
  const { correctable_errors: correctable, uncorrectable_errors: uncorrectable, critical_incidents: critical } = overview;
  const clusters = Object.keys(overview.clusters);
  return [
    stat("Open incidents", number(overview.open_incidents), critical ? mark("critical", `${number(critical)} critical`) : "none critical"),
    stat("GPUs", number(overview.gpus), overview.instances ? plural(overview.instances, "MIG instance") : null),
    stat("Hosts", number(overview.hosts), `in ${plural(clusters.length, "cluster")}`),
    stat("Utilisation", quantity(overview.utilization_percent, "%"), "average"),
    stat("Memory in use", quantity(overview.memory_percent, "%"), "average"),
    stat("Temperature", quantity(overview.temperature_celsius, "°C"), `average; hottest ${quantity(overview.hottest_celsius, "°C")}`),
    stat("GPU power", scaled(overview.power_watts, "W"), "total"),
    stat(
      "ECC errors in 24 h",
      number(correctable + uncorrectable),
      uncorrectable ? mark("critical", `${number(uncorrectable)} uncorrectable`) : "none uncorrectable",
    ),
  ];
}

/** Also the map's legend. Pressing a row picks that status out on the map. */
function statusRows(page, overview) {
  const counts = countsByTone(overview);
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  return Object.keys(STATUSES).map((tone) => {
    const isPicked = page.query("status") === tone;
    return el(
      "button.overview-status",
      {
        ...{ type: "button", class: `tone-${tone}${counts[tone] ? "" : " none"}`, "aria-pressed": String(isPicked) },
        title: tone === "capped" ? "Warnings whose only reason is power capping" : "Pick these out on the map",
        onclick: () => page.set({ status: isPicked ? null : tone }),
      },
      mark(tone),
      el("span.share", counts[tone] > 0 && el("span", { style: { width: `${(100 * counts[tone]) / total}%` } })),
      el("b", number(counts[tone])),
    );
  });
}

const incidentRow = (incident, now) =>
  el(
    "a.overview-incident",
    { "data-key": incident.id, href: incidentUrl(incident.id) },
    el("span.note", incidentMark(incident), el("span", { title: `Since ${moment(incident.since)}` }, `for ${span(now - toMs(incident.since))}`)),
    el("span.summary", { title: incident.summary }, incident.summary),
    el(
      "span.note",
      [incident.cluster, plural(incident.affected_gpus, "GPU"), incident.ticket_number, incident.acknowledged_by && `${incident.acknowledged_by} is on it`]
        .filter(Boolean)
        .join(" · "),
    ),
  );
