// Charts of /traces: one metric each, with a line for each part of a device.

import { chart } from "../../shell/chart.js";
import { el, keep, render } from "../../shell/dom.js";
import { isKnown } from "../../shell/format.js";
import { empty } from "../../shell/states.js";

const DISTINCT_COLOURS = 8;

/** Returns {node, load, show}, for a watch. A metric that nothing reports gets no chart. */
export function traces(page, { height = 170, column = "380px" } = {}) {
  const node = keep(el(".grid.traces", { style: { "--column": column } }));
  const charts = new Map();

  /** `wanted` are {metric, device}. */
  const load = (get, wanted, range) =>
    Promise.all(wanted.map(async (each) => ({ ...each, ...range, ...(await get("/traces", { ...each, ...range })) })));

  /** The lines of the devices in `blamed` stand out from their peers. `marks` and `limits` are the chart's. */
  async function show(answers, { blamed = [], marks = [], limits = [] } = {}) {
    const present = answers.filter(({ lines }) => lines.some((line) => line.values.some(isKnown)));
    const figure = (trace) => {
      if (!charts.has(trace.metric)) charts.set(trace.metric, chart(page, { label: trace.title, height }));
      const caption = el("figcaption", el("h3", trace.title), el("span.note", remark(trace, blamed)));
      return el("figure", { "data-key": trace.metric }, caption, charts.get(trace.metric).node);
    };
    render(node, present.length ? present.map(figure) : empty("No samples", "The history has none of this for that time."));
    for (const { metric, lines, unit, since, until } of present) {
      const series = seriesOf(lines, blamed);
      const legend = !standsOut(lines, blamed) && lines.length <= DISTINCT_COLOURS;
      const fromZero = unit !== "°C";
      await charts.get(metric).lines({ series, unit, since, until, marks, limits, fromZero, legend });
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

function remark({ unit, lines, parts }, blamed) {
  const own = standsOut(lines, blamed) ? ownLines(lines, blamed) : [];
  const which = own.length === 1 ? own[0].name : `${own.length} at fault`;
  const count = parts > lines.length ? `the ${lines.length} of ${parts} that stray furthest` : lines.length > DISTINCT_COLOURS && `${lines.length} lines`;
  return [unit.replace(/^\/s$/, "per second"), own.length > 0 ? `${which}, against peers in grey` : count].filter(Boolean).join(" · ");
}
