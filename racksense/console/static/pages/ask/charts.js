// The chart that suits an answer's rows: lines over periods, bars for groups, and none for a figure or a list.

import { chart, seriesColour } from "../../shell/chart.js";
import { el } from "../../shell/dom.js";
import { isKnown, words } from "../../shell/format.js";

const PERIODS = ["hour", "day", "week", "month"];
const MAX_BARS = 15;
const MAX_LINES = 8;
const MAX_TICKS = 8;
const MAX_LABEL = 48;

const short = (text) => (text.length > MAX_LABEL ? `${text.slice(0, MAX_LABEL - 1)}…` : text);

export function chartOf(page, query, allRows, unit) {
  const rows = allRows.filter((row) => isKnown(row.value));
  if (rows.length < 2) return null;
  // A report has no group_by, and its first column says what a row is.
  const keys = query.group_by.length ? query.group_by : Object.keys(rows[0]).slice(0, 1);
  const period = !query.order && !query.limit && keys.find((key) => PERIODS.includes(key));
  if (!period && rows.every((row) => row.value === 1)) return null;
  const { traces, layout, height, note } = period ? lines(rows, period, keys.find((key) => key !== period)) : bars(rows, keys);

  const { node, plot, blank } = chart(page, { label: `${words(query.measure)} by ${keys.join(" and ")}`, height });
  const [figure, valueAxis] = period ? ["y", "yaxis"] : ["x", "xaxis"];
  const isFew = rows.every((row) => Number.isInteger(row.value) && row.value <= 5);
  const axis = { rangemode: "tozero", fixedrange: true, exponentformat: "SI", ticksuffix: unit && ` ${unit}`, dtick: isFew ? 1 : undefined };
  const hovertemplate = `%{customdata[0]}: %{${figure}:,} %{customdata[1]}<extra></extra>`;
  plot(
    traces.map(({ labels, ...trace }) => ({ ...trace, hovertemplate, customdata: labels.map((label) => [label, unit]) })),
    { ...layout, [valueAxis]: axis, dragmode: false, hovermode: "closest" },
  ).catch((error) => blank(`No chart: ${error.message}`));
  return el(".ask-chart", node, note && el("p.note", note));
}

/** Periods are already in the asker's zone, so they are drawn as they are written. */
function lines(rows, period, group) {
  const series = [...Map.groupBy(rows, (row) => row[group] ?? "")];
  const peak = ([, own]) => Math.max(...own.map((row) => row.value));
  const traces = series
    .toSorted((one, other) => peak(other) - peak(one))
    .slice(0, MAX_LINES)
    .map(([name, own]) => ({
      ...{ name: short(name), mode: own.length > 60 ? "lines" : "lines+markers", line: { width: 1.5 }, marker: { size: 5 }, cliponaxis: false },
      x: own.map((row) => row[period]),
      y: own.map((row) => row.value),
      labels: own.map((row) => [short(name), row[period]].filter(Boolean).join(", ")),
    }));
  const periods = [...new Set(rows.map((row) => row[period]))];
  const tickformat = { hour: "%-d %b %H:%M", month: "%b %Y" }[period] ?? "%-d %b";
  // Left alone, Plotly puts ticks between a few periods.
  const tickvals = periods.length <= MAX_TICKS ? periods : undefined;
  return {
    traces,
    layout: { showlegend: Boolean(group), xaxis: { type: "date", fixedrange: true, tickformat, tickvals, nticks: MAX_TICKS } },
    height: 220,
    note: series.length > MAX_LINES && `The ${MAX_LINES} highest of ${series.length}`,
  };
}

/** Bars go by their place, since two labels may be the same once they are cut short. */
function bars(rows, keys) {
  const drawn = rows.slice(0, MAX_BARS);
  const labels = drawn.map((row) => short(keys.map((key) => row[key]).join(", ")));
  const places = drawn.map((_, place) => place);
  return {
    traces: [{ type: "bar", orientation: "h", x: drawn.map((row) => row.value), y: places, labels, marker: { color: seriesColour(0) } }],
    layout: { bargap: 0.3, yaxis: { tickvals: places, ticktext: labels, range: [drawn.length - 0.5, -0.5], showgrid: false } },
    height: 36 + 24 * drawn.length,
    note: rows.length > MAX_BARS && `The first ${MAX_BARS} of ${rows.length}`,
  };
}
