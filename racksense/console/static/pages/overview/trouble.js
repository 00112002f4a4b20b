// The map's troubled cells as a list.

import { el, render } from "../../shell/dom.js";
import { moment, number, span, toMs } from "../../shell/format.js";
import { exploreUrl } from "../../shell/links.js";
import { STATUSES, gpuName, mark, reasonsText, toneOf } from "../../shell/marks.js";
import { hourBefore } from "../../shell/range.js";
import { momentOf } from "../../shell/slider.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel } from "../../shell/widgets.js";

const LISTED = 1000;

export function troublePanel(page, scope, afterMap) {
  const link = (kind, name, text, more) => el("a", { href: exploreUrl(kind, name, { ...hourBefore(page.query("at")), ...more }) }, text);
  const gpus = table({
    name: "gpus-in-trouble",
    atOnce: 25,
    key: (gpu) => `${gpu.host} ${gpu.gpu} ${gpu.instance}`,
    nothing: () => empty("No GPU is in trouble"),
    columns: [
      { title: "Status", value: (gpu) => STATUSES[toneOf(gpu)], cell: (gpu) => mark(toneOf(gpu)) },
      { title: "Host", value: (gpu) => gpu.host, cell: (gpu) => link("host", gpu.host, gpu.host) },
      { title: "GPU", value: gpuName, cell: (gpu) => link("gpu", gpu.gpu, gpuName(gpu), { instance: gpu.instance }) },
      { title: "Reasons", value: (gpu) => reasonsText(gpu.reasons) || null, wide: true },
      { title: "Cluster", value: (gpu) => gpu.cluster },
      { title: "UUID", value: (gpu) => gpu.gpu, cell: (gpu) => el("span.mono.muted", gpu.gpu) },
      { title: "Since", value: (gpu) => gpu.since, cell: (gpu) => moment(gpu.since) },
      { title: "For", value: (gpu) => -toMs(gpu.since), cell: (gpu) => span(momentOf(page) - toMs(gpu.since)), numeric: true, only: "screen" },
    ],
  });
  const node = panel("GPUs in trouble", { tools: [gpus.csv], flush: true }, gpus.node);
  page.watch(
    node.body,
    (get) => afterMap.then(() => get("/trouble", { ...scope(), limit: LISTED })),
    ({ items, total }) => {
      render(node.note, total > items.length ? `the ${number(items.length)} most urgent of ${number(total)}` : "power capping aside");
      gpus.show(items);
    },
    { on: ["at", "cluster"] },
  );
  return node;
}
