// One metric against another.

import { chart, seriesColour } from "../../shell/chart.js";
import { render } from "../../shell/dom.js";
import { number, plural } from "../../shell/format.js";
import { dropdown, panel } from "../../shell/widgets.js";
import { METRICS } from "./metrics.js";

const DEFAULTS = { x: "power_watts", y: "temperature_celsius" };

export function correlationPanel(page, subject) {
  const gauges = Object.entries(METRICS).filter(([, { device, hasMean }]) => device === "gpu" && hasMean);
  const labels = Object.fromEntries(gauges.map(([name, { label }]) => [name, label]));
  const chosen = (axis) => page.choice(axis, [DEFAULTS[axis], ...Object.keys(labels)]);
  const drawing = chart(page, { label: "One metric against another", height: 230 });
  const tools = ["y", "x"].map((axis) => dropdown(page, axis, axis.toUpperCase(), labels, DEFAULTS[axis]));
  const node = panel("Correlation", { tools }, drawing.node);
  page.watch(
    node.body,
    (get) => get("/correlation", { ...subject.scope(), x: chosen("x"), y: chosen("y") }),
    ({ pairs, coefficient, x, y }) => {
      render(node.note, pairs > 0 && (coefficient === null ? "one stood still" : `r = ${number(coefficient, 2)}, ${plural(pairs, "pair")}`));
      if (!pairs) return drawing.blank();
      const [across, up] = ["x", "y"].map((axis) => METRICS[chosen(axis)]);
      const axis = ({ label, unit }) => ({ title: { text: `${label} (${unit})`, standoff: 6, font: { size: 11 } }, fixedrange: true });
      const marker = { color: seriesColour(0), size: 5, opacity: 0.45 };
      const hovertemplate = `%{y:,.1f} ${up.unit} at %{x:,.1f} ${across.unit}<extra></extra>`;
      return drawing.plot([{ x, y, mode: "markers", marker, hovertemplate }], { xaxis: axis(across), yaxis: axis(up) });
    },
    { on: [...subject.on, "x", "y"], seconds: 60 },
  );
  return node;
}
