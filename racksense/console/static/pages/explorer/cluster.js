// The list of clusters, and one cluster's hosts.

import { ApiError } from "../../shell/api.js";
import { el, render } from "../../shell/dom.js";
import { byName, number, plural } from "../../shell/format.js";
import { address, exploreUrl } from "../../shell/links.js";
import { STATUSES, countsByTone, mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel } from "../../shell/widgets.js";
import { Fleet, TROUBLE } from "../overview/fleet.js";

const statusColumns = Object.entries(STATUSES).map(([tone, title]) => ({
  ...{ title, numeric: true, value: (row) => row.counts[tone] ?? 0 },
  cell: ({ counts }) => (!counts[tone] ? el("span.muted", "0") : TROUBLE.includes(tone) ? mark(tone, number(counts[tone])) : number(counts[tone])),
}));

export function clustersPanel(page) {
  const count = (title, field) => ({ title, numeric: true, value: (row) => row[field], cell: (row) => number(row[field]) });
  const clusters = table({
    name: "clusters",
    key: (row) => row.name,
    nothing: () => empty("No GPU has reported yet"),
    columns: [
      { title: "Cluster", value: (row) => row.name, cell: (row) => el("a", { href: exploreUrl("cluster", row.name) }, row.name) },
      ...[count("Hosts", "hosts"), count("GPUs", "gpus"), count("MIG instances", "instances"), ...statusColumns],
    ],
  });
  const node = panel("Clusters", { tools: [clusters.csv], flush: true, note: "Pick one, or press / to find a host or GPU" }, clusters.node);
  page.watch(
    node.body,
    (get) => get("/overview"),
    (overview) => clusters.show(Object.entries(overview.clusters).map(([name, census]) => ({ name, ...census, counts: countsByTone(census) }))),
  );
  return el(".stack", node, hostsPanel(page, () => ({}), () => ({})));
}

export function clusterView(page, subject, found) {
  const census = el(".explorer-census");
  const scope = () => ({ cluster: subject.name, at: subject.at() });
  let isFound = false;
  render(subject.heading, el("a.crumb", { href: address(["explore"]) }, "Clusters"), subject.name);
  page.root.append(census);
  page.watch(
    census,
    async (get) => {
      const overview = await get("/overview", scope());
      if (!overview.hosts) throw new ApiError(`there ${subject.at() ? "was" : "is"} no such cluster`, 404);
      return overview;
    },
    (overview) => {
      const counts = countsByTone(overview);
      render(
        census,
        el("span.muted", `${plural(overview.hosts, "host")}, ${plural(overview.gpus, "GPU")}`),
        Object.keys(STATUSES).map((tone) => counts[tone] > 0 && mark(tone, `${number(counts[tone])} ${STATUSES[tone].toLowerCase()}`)),
        el("a", { href: address([], scope()) }, "Show on the map"),
      );
      if (!isFound) found(hostsPanel(page, scope, subject.range));
      isFound = true;
    },
    { on: subject.on },
  );
}

function hostsPanel(page, scope, range) {
  const hosts = table({
    name: "hosts",
    atOnce: 15,
    key: (host) => host.name,
    nothing: () => empty("No hosts"),
    columns: [
      { title: "Host", value: (host) => host.name, cell: (host) => el("a", { href: exploreUrl("host", host.name, range()) }, host.name) },
      { title: "Cluster", value: (host) => host.cluster },
      { title: "Rack", value: (host) => host.rack },
      ...statusColumns,
    ],
  });
  const node = panel("Hosts", { tools: [hosts.csv], flush: true, note: "GPUs and MIG instances by status, the worst host first" }, hosts.node);
  page.watch(node.body, (get) => get("/map", scope()), (answer) => hosts.show(hostsOf(new Fleet(answer))), { on: ["until", "range"], seconds: 15 });
  return node;
}

function hostsOf(fleet) {
  const hosts = fleet.hosts.name.map((name, at) => ({ name, cluster: fleet.hosts.cluster[at], rack: fleet.hosts.rack[at], counts: {} }));
  fleet.hostOf.forEach((host, cell) => (hosts[host].counts[fleet.tone(cell)] = (hosts[host].counts[fleet.tone(cell)] ?? 0) + 1));
  const worse = (a, b) => TROUBLE.map((tone) => (b.counts[tone] ?? 0) - (a.counts[tone] ?? 0)).find(Boolean);
  return hosts.sort((a, b) => worse(a, b) ?? byName(a.name, b.name));
}
