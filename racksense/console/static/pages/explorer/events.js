// What happened in the range: events, and for a host or GPU its changes of status.

import { el, render } from "../../shell/dom.js";
import { moment, toMs, words } from "../../shell/format.js";
import { exploreUrl } from "../../shell/links.js";
import { STATUSES, gpuName, mark, reasonsText, toneOf } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel } from "../../shell/widgets.js";

const LISTED = 500;

const what = (row) => (row.status ? STATUSES[toneOf(row)] : `${words(row.kind).replace("Sxid", "SXid")} ${row.code ?? ""}`.trim());

const details = ({ reasons, usable }) => [reasonsText(reasons), usable === false && "not usable"].filter(Boolean).join("; ");

export function eventsPanel(page, subject) {
  const link = (kind, name, text) => el("a", { href: exploreUrl(kind, name, subject.range()) }, text);
  const events = table({
    name: "events",
    atOnce: 15,
    nothing: () => empty("Nothing happened in this range"),
    columns: [
      { title: "Time", value: (row) => row.time, cell: (row) => moment(row.time) },
      { title: "Host", only: subject.kind !== "cluster" && "csv", value: (row) => row.host, cell: (row) => link("host", row.host, row.host) },
      { title: "GPU", value: (row) => row.gpu, cell: (row) => row.gpu && link("gpu", row.gpu, gpuName(row)) },
      { title: "What", value: what, cell: (row) => (row.status ? mark(toneOf(row)) : what(row)) },
      { title: "Details", wide: true, value: (row) => (row.status ? details(row) : row.text) || null },
    ],
  });
  const paths = subject.kind === "cluster" ? ["/events"] : ["/events", "/statuses"];
  const node = panel(paths[1] ? "Events and changes of status" : "Events", { tools: [events.csv], flush: true }, events.node);
  page.watch(
    node.body,
    (get) => Promise.all(paths.map((path) => get(path, { ...subject.scope(), limit: LISTED }))),
    (pages) => {
      const rows = pages.flatMap(({ items }) => items);
      // An event has its GPU's id but not its index.
      const indexes = new Map(rows.filter((row) => row.status).map((row) => [row.gpu, row.index]));
      const isOwn = (row) => subject.instance() === null || row.instance === null || String(row.instance) === subject.instance();
      render(node.note, pages.some(({ next }) => next) && `the last ${LISTED} of each`);
      events.show(rows.filter(isOwn).map((row) => ({ index: indexes.get(row.gpu), ...row })).sort((a, b) => toMs(b.time) - toMs(a.time)));
    },
    { on: subject.on, seconds: 10 },
  );
  return node;
}
