// Averages, maxima and charts over the range.

import { chart } from "../../shell/chart.js";
import { el, render } from "../../shell/dom.js";
import { number, quantity } from "../../shell/format.js";
import { zoomTo } from "../../shell/range.js";
import { panel, stat } from "../../shell/widgets.js";
import { METRICS } from "./metrics.js";

const XIDS_MARKED = 200;

// The first curve of a `banded` chart shows its lowest and highest sample too.
const OF_GPUS = [
  { title: "Utilisation", top: 100, banded: true, curves: { utilization_percent: "Utilisation" } },
  { title: "Memory in use", top: 100, banded: true, curves: { memory_percent: "Memory" } },
  { title: "Temperature", fromZero: false, banded: true, curves: { temperature_celsius: "GPU", memory_temperature_celsius: "Memory" } },
  { title: "Power per GPU", banded: true, curves: { power_watts: "Power" } },
  { title: "SM clock", digits: 0, banded: true, curves: { sm_clock_mhz: "Clock" } },
  { title: "Idle ratio", top: 100, curves: { idle_percent: "Idle" } },
  { title: "Throttling", top: 100, curves: { throttled_percent: "Any reason", thermal_violation_percent: "Thermal", power_violation_percent: "Power" } },
];
const OF_HOST = [
  { title: "Host CPU and memory", top: 100, banded: true, curves: { cpu_percent: "CPU", host_memory_percent: "Memory", disk_percent: "Disk space" } },
  { title: "Host disk", curves: { disk_read_megabytes: "Read", disk_written_megabytes: "Written" } },
  { title: "Host network", curves: { network_received_megabits: "Received", network_sent_megabits: "Sent" } },
];

/** The charts laid out above, then one for each other metric of the device. */
function chartsOf(device, laidOut) {
  const others = Object.entries(METRICS)
    .filter(([name, metric]) => metric.device === device && !laidOut.some(({ curves }) => name in curves))
    .map(([name, { label }]) => ({ title: label, banded: true, curves: { [name]: label } }));
  return [...laidOut, ...others].map((spec) => ({ ...spec, unit: METRICS[Object.keys(spec.curves)[0]].unit }));
}

export function behaviour(page, subject) {
  const [figures, charts] = [el(".stats"), el(".grid.explorer-charts")];
  function add(title, note) {
    const drawing = chart(page, { label: `${title} over time`, height: 156, onZoom: zoomTo(page) });
    charts.append(panel(title, { note }, drawing.node));
    return drawing;
  }
  const curved = (spec) => [spec, add(spec.title, spec.unit)];
  const drawings = chartsOf("gpu", OF_GPUS).map(curved);
  const [ecc, xids] = [add("ECC errors", "new in each step"), add("Xid events", "in each step")];
  if (subject.kind !== "cluster") drawings.push(...chartsOf("host", OF_HOST).map(curved));

  page.watch(
    [figures, charts],
    (get) => {
      const scope = subject.scope();
      return Promise.all([scope, get("/series", { ...scope, instance: subject.instance() }), get("/events", { ...scope, kind: "xid", limit: XIDS_MARKED })]);
    },
    async ([{ since, until }, series, events]) => {
      render(figures, stats(series, events));
      for (const [{ curves, banded, ...look }, drawing] of drawings) {
        const lines = Object.entries(curves).map(([metric, name], place) => {
          const { times_ms: times = [], means = [], lows, highs } = series.curves[metric] ?? {};
          return { name, times, values: means, ...(banded && !place && { low: lows, high: highs }) };
        });
        await drawing.lines({ ...look, since, until, series: lines });
      }
      const step = series.step_seconds * 1000;
      const counts = (drawing, nothing, times, bars) =>
        times.length ? drawing.lines({ since, until, times, digits: 0, series: bars.map((bar) => ({ ...bar, bars: step })) }) : drawing.blank(nothing);
      const errors = series.ecc_errors;
      await counts(ecc, "No new ECC errors in this range", errors.times_ms, [
        { name: "Correctable", values: errors.correctable, tone: "warning" },
        { name: "Uncorrectable", values: errors.uncorrectable, tone: "critical" },
      ]);
      const steps = Map.groupBy(events.items, (event) => Math.floor(Date.parse(event.time) / step) * step);
      const codes = [...new Set(events.items.map((event) => event.code))].sort((a, b) => a - b);
      const ofCode = (code) => ({ name: `Xid ${code}`, values: [...steps.values()].map((its) => its.filter((event) => event.code === code).length || null) });
      await counts(xids, "No Xids in this range", [...steps.keys()], codes.map(ofCode));
    },
    { on: subject.on, seconds: 10 },
  );
  return { figures, charts };
}

function stats({ curves, ecc_errors: errors }, events) {
  const sum = (counts) => counts.reduce((total, count) => total + count, 0);
  const peaked = (metric) => {
    const { label, unit } = METRICS[metric];
    return stat(label, quantity(curves[metric]?.mean, unit), `average; max ${quantity(curves[metric]?.highest, unit)}`);
  };
  const share = (metric) => stat(METRICS[metric].label, quantity(curves[metric]?.mean, "%"), "of the samples");
  return [
    ...["utilization_percent", "memory_percent", "temperature_celsius", "power_watts"].map(peaked),
    ...["idle_percent", "throttled_percent"].map(share),
    stat("ECC errors", number(sum(errors.correctable) + sum(errors.uncorrectable)), `${number(sum(errors.uncorrectable))} uncorrectable`),
    stat("Xids", `${number(events.items.length)}${events.next ? "+" : ""}`, events.items.length > 0 && `last: Xid ${events.items[0].code}`),
  ];
}
