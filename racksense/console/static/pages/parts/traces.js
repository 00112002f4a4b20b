// Charts of /traces: one metric each, with a line for each part of a device.

import { chart, seriesColour } from "../../shell/chart.js";
import { el, keep, render } from "../../shell/dom.js";
import { isKnown } from "../../shell/format.js";
import { empty } from "../../shell/states.js";

const DISTINCT_COLOURS = 8;

/** Returns {node, load, show}, for a watch. A metric that nothing reports gets no chart. */
export function traces(page, { height = 140, column = "380px" } = {}) {
  const node = keep(el(".grid.traces", { style: { "--column": column } }));
  const charts = new Map();

  /** `wanted` are {metric, device}. */
  const load = (get, wanted, range) =>
    Promise.all(wanted.map(async (each) => ({ ...each, ...range, ...(await get("/traces", { ...each, ...range })) })));

  /** The lines of the devices in `blamed` stand out from their peers. `marks` are the chart's. */
  async function show(answers, { blamed = [], marks = [] } = {}) {
    const present = answers.filter(({ lines }) => lines.some((line) => line.values.some(isKnown)));
    const figure = (trace) => {
      if (!charts.has(trace.metric)) charts.set(trace.metric, chart(page, { label: trace.title, height }));
      const caption = el("figcaption", el("h3", trace.title), el("span.note", remark(trace)));
      return el("figure", { "data-key": trace.metric }, caption, charts.get(trace.metric).node, legend(trace.lines, blamed));
    };
    render(node, present.length ? present.map(figure) : empty("No samples", "The history has none of this for that time."));
    for (const { metric, lines, unit, since, until } of present) {
      const series = seriesOf(lines, blamed);
      const fromZero = metric !== "gpu_temperature";
      // Room above the lines for the marks' captions.
      const highest = Math.max(unit === "%" ? 100 : 1, ...lines.flatMap((line) => line.values));
      const top = fromZero ? highest * (marks.length ? 1.2 : 1) : null;
      await charts.get(metric).lines({ series, unit, since, until, marks, top, fromZero, legend: false, hover: "closest" });
    }
  }

  return { node, load, show };
}

const ownLines = (lines, blamed) => lines.filter((line) => blamed.includes(line.device));
const standsOut = (lines, blamed) => ownLines(lines, blamed).length > 0 && ownLines(lines, blamed).length < lines.length;

function seriesOf(lines, blamed) {
  const series = ({ name, times_ms, values }, tone) => ({ name, times: times_ms, values, tone });
  if (!standsOut(lines, blamed)) return lines.map((line) => series(line));
  // Last, so that it is drawn on top.
  const own = ownLines(lines, blamed);
  return [...lines.filter((line) => !own.includes(line)).map((line) => series(line, "idle")), ...own.map((line) => series(line, "critical"))];
}

/** Plotly's own would take half of so low a chart. */
function legend(lines, blamed) {
  const entry = (name, colour) => el("span", { style: { "--line": colour } }, name);
  const own = ownLines(lines, blamed);
  const peers = lines.filter((line) => !own.includes(line));
  if (standsOut(lines, blamed)) return el(".traces-key", entry(own.length > 1 ? `${own.length} at fault` : own[0].name, "var(--critical)"), entry(peers.length > 1 ? `${peers.length} peers` : peers[0].name, "var(--idle)"));
  if (lines.length > DISTINCT_COLOURS) return el(".traces-key", `${lines.length} lines; point at one for its name`);
  return el(".traces-key", lines.map((line, index) => entry(line.name, seriesColour(index))));
}

const remark = ({ unit, lines, parts }) =>
  [unit.replace(/^\/s$/, "per second"), parts > lines.length && `the ${lines.length} of ${parts} that stray furthest`].filter(Boolean).join(" · ");
