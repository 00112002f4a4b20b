// How a GPU stands among its like; for a host or cluster, the GPUs that stand out.

import { el, render } from "../../shell/dom.js";
import { number, plural, quantity } from "../../shell/format.js";
import { exploreUrl } from "../../shell/links.js";
import { gpuName, mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel } from "../../shell/widgets.js";
import { METRICS } from "./metrics.js";

export function peersPanel(page, subject) {
  const isGpu = subject.kind === "gpu";
  let compared = 0;
  const amount = (title, field) => ({ title, numeric: true, value: (row) => row[field], cell: (row) => quantity(row[field], METRICS[row.metric].unit) });
  const name = (row) => `${row.host} ${gpuName(row)}`;
  const standings = table({
    name: "peers",
    key: (row) => `${row.gpu} ${row.metric}`,
    nothing: () => (compared && !isGpu ? empty("No outliers", "No GPU's average is far from that of its peers.") : empty("No data in this range")),
    columns: [
      { title: "GPU", only: isGpu && "csv", value: name, cell: (row) => el("a", { href: exploreUrl("gpu", row.gpu, subject.range()) }, name(row)) },
      { title: "Metric", wide: true, value: (row) => METRICS[row.metric].label },
      ...[amount("Average", "value"), amount("Peers' median", "median")],
      { title: "Peers", only: !isGpu && "csv", numeric: true, value: (row) => row.peers, cell: (row) => number(row.peers) },
      { title: "Standing", value: (row) => row.deviations, cell: standing },
    ],
  });
  const node = panel(isGpu ? "Among its peers" : "Outliers", { tools: [standings.csv], flush: true }, standings.node);
  page.watch(
    node.body,
    (get) => get("/peers", subject.scope()),
    (peers) => {
      compared = peers.compared;
      render(node.note, `by model and load, of ${plural(compared, "GPU")}`);
      standings.show(subject.kind === "cluster" ? peers.outliers : peers.own.filter((row) => isGpu || row.outlier));
    },
    { on: subject.on, seconds: 60 },
  );
  return node;
}

function standing({ outlier, deviations, peers }) {
  if (outlier) return mark("warning", `${number(Math.abs(deviations), 1)} σ ${deviations > 0 ? "above" : "below"}`);
  return el("span.muted", peers < 5 ? "Too few peers" : "Typical");
}
