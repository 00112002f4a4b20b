// The only door to Plotly, which reads markup in names, ticks and hover text. Every string is escaped here.

import { el, keep } from "./dom.js";
import { fromWallTime, isKnown, wallTime } from "./format.js";
import { colour } from "./preferences.js";
import { empty } from "./states.js";

const SERIES_COLOURS = 8;
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
let library;

function plotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(Object.assign(new Error("the chart library did not load"), { status: 0 }));
    };
    document.head.append(el("script", { src: "/static/plotly.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return library;
}

/** A `hovertemplate` is markup by nature: it must be our own text, and take names from `text` or `customdata`. */
function escaped(value, key) {
  if (typeof value === "string") {
    return key === "hovertemplate" ? value : value.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  }
  if (Array.isArray(value)) return value.map((each) => escaped(each, key));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, escaped(each, name)]));
}

function themed(height, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("grid"), linecolor: colour("border"), zeroline: false, automargin: true };
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") };
  return {
    height,
    font,
    margin: { l: 46, r: 10, t: 8, b: 24 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    colorway: Array.from({ length: SERIES_COLOURS }, (_, index) => seriesColour(index)),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { bgcolor: colour("raised"), bordercolor: colour("border"), font: { ...font, size: 12, color: colour("text") }, namelength: -1 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, fixedrange: true, ticklabelstandoff: 4, ...yaxis },
    ...layout,
  };
}

export const seriesColour = (index) => colour(`series-${(index % SERIES_COLOURS) + 1}`);

/** Returns {node, plot, lines, blank}. Await them in a watch's `show`, so that a failure shows there.
 *  With `onZoom(sinceMs, untilMs)`, dragging across a chart of time picks a range. */
export function chart(page, { label, height = 180, onZoom = null, onClick = null }) {
  const canvas = el(".plot");
  const cover = el(".cover");
  const node = keep(el(".chart", { role: "img", "aria-label": label, style: { height: `${height}px` } }, canvas, cover));
  let drawn = null;
  const resizing = new ResizeObserver(() => drawn && canvas.offsetWidth && window.Plotly.relayout(canvas, { width: canvas.offsetWidth }));
  resizing.observe(node);
  page.signal.addEventListener("abort", () => {
    resizing.disconnect();
    if (drawn) window.Plotly.purge(canvas);
  });

  /** Any of Plotly's traces, in the console's theme. */
  async function plot(traces, layout = {}) {
    const Plotly = await plotly();
    await new Promise((resolve) => setTimeout(resolve)); // so that a page of charts does not block typing
    const wanted = JSON.stringify([traces, layout]);
    if (page.signal.aborted) return;
    cover.replaceChildren();
    if (wanted === drawn) return;
    const isFirst = !drawn;
    drawn = wanted;
    const sized = { width: canvas.offsetWidth || undefined, ...layout };
    const full = themed(height, sized);
    full.legend = { uirevision: "kept", ...full.legend };
    await Plotly.react(canvas, escaped(traces), escaped(full), CONFIG);
    if (!isFirst || page.signal.aborted) return;
    canvas.on("plotly_click", ({ points }) => onClick?.(points[0]));
    canvas.on("plotly_relayout", ({ "xaxis.range[0]": since, "xaxis.range[1]": until }) => {
      if (since && until) onZoom?.(fromWallTime(since), fromWallTime(until));
    });
  }

  function blank(text = "No data in this range") {
    cover.replaceChildren(empty(text));
  }

  /** Values over time. A series is {name, values, low, high, tone, dash, bars, step, times}: `low` and `high` draw a
   *  band, `bars` is true or their width in ms, and `tone` names one of theme.css's colours. `marks` are {time, text, tone} and `limits` {value, text}. */
  function lines({ times, series, unit = "", digits = 1, since, until, top = null, fromZero = true, marks = [], limits = [], legend = true, hover = "x unified" }) {
    const present = series.map((each, index) => ({ index, ...each })).filter((each) => each.values.some(isKnown));
    if (!present.length && !marks.length) return blank();
    const traces = present.flatMap((each) => tracesOf(each, (each.times ?? times).map(wallTime), unit, digits));
    const isFew = !digits && present.every((each) => each.bars && each.values.every((value) => value <= 3));
    const rule = (tone) => ({ color: colour(tone), width: 1, dash: "dot" });
    const caption = (text, tone, textposition) => ({ text, textposition, textangle: 0, font: { size: 10, color: colour(tone) } });
    return plot(traces, {
      hovermode: hover,
      hoverdistance: 60,
      dragmode: onZoom ? "zoom" : false,
      barmode: "stack",
      showlegend: legend && (series.length > 1 || present.some((each) => each.bars)),
      xaxis: {
        type: "date",
        range: since && until ? [wallTime(since), wallTime(until)] : undefined,
        fixedrange: !onZoom,
        nticks: 7,
        tickangle: 0,
        hoverformat: "%a %-d %b %H:%M:%S",
        tickformatstops: [
          { dtickrange: [null, 59_999], value: "%H:%M:%S" },
          { dtickrange: [60_000, 43_199_999], value: "%H:%M" },
          { dtickrange: [43_200_000, 86_399_999], value: "%a %H:%M" },
          { dtickrange: [86_400_000, null], value: "%-d %b" },
        ],
        spikecolor: colour("muted"),
        spikethickness: -1,
        spikedash: "solid",
      },
      yaxis: { rangemode: fromZero ? "tozero" : "normal", range: top ? [0, top * 1.04] : undefined, nticks: 5, exponentformat: "SI", dtick: isFew ? 1 : undefined },
      shapes: [
        ...marks.map(({ time, text, tone = "muted" }) => ({
          ...{ type: "line", yref: "paper", y0: 0, y1: 1, x0: wallTime(time), x1: wallTime(time) },
          ...{ line: rule(tone), label: { ...caption(text ?? "", tone, "end"), xanchor: "right", yanchor: "top" } },
        })),
        ...limits.map(({ value, text, tone = "muted" }) => ({
          ...{ type: "line", xref: "paper", x0: 0, x1: 1, y0: value, y1: value },
          ...{ line: rule(tone), label: { ...caption(text ?? "", tone, "start"), yanchor: "top" } },
        })),
      ],
    });
  }

  return { node, plot, lines, blank };
}

function tracesOf({ index, name, values, low, high, tone, dash, bars, step }, x, unit, digits) {
  const color = tone ? colour(tone) : seriesColour(index);
  const figure = (field) => `%{${field}:,.${digits}f}`;
  const reach = low && high ? ` (${figure("customdata[0]")} to ${figure("customdata[1]")})` : "";
  const trace = {
    ...{ name, x, y: values, uid: `series${index}`, legendgroup: String(index) },
    customdata: reach ? low.map((each, at) => [each, high[at]]) : undefined,
    hovertemplate: `${figure("y")} ${escaped(unit).replaceAll("%{", "% {")}${reach}`,
  };
  // The outline keeps a bar of one step in sight.
  if (bars) return [{ ...trace, type: "bar", width: bars === true ? undefined : bars, marker: { color, line: { color, width: 1.5 } } }];
  // A value between two gaps has no line to stand on.
  const size = values.map((_, at) => (isKnown(values[at - 1]) || isKnown(values[at + 1]) ? 0 : 4));
  const line = { color, width: 1.5, dash, shape: step ? "hv" : "linear" };
  const curve = { ...trace, line, ...(size.some((each, at) => each && isKnown(values[at])) ? { mode: "lines+markers", marker: { size, line: { width: 0 } } } : { mode: "lines" }) };
  return reach ? [{ ...band(x, low, high), fillcolor: `${color}30`, legendgroup: String(index) }, curve] : [curve];
}

/** One closed outline for each stretch without a gap. */
function band(times, low, high) {
  const [x, y] = [[], []];
  let stretch = [];
  for (let at = 0; at <= times.length; at++) {
    if (isKnown(low[at]) && isKnown(high[at])) {
      stretch.push(at);
    } else if (stretch.length) {
      const back = stretch.toReversed();
      x.push(...stretch.map((each) => times[each]), ...back.map((each) => times[each]), null);
      y.push(...stretch.map((each) => high[each]), ...back.map((each) => low[each]), null);
      stretch = [];
    }
  }
  return { x, y, fill: "toself", mode: "none", hoverinfo: "skip", showlegend: false };
}
