// The columns of /map, as cells that can be grouped, described and compared. No drawing here.

import { byName } from "../../shell/format.js";
import { toneOf } from "../../shell/marks.js";

export const GROUPINGS = { rack: "Rack", cluster: "Cluster", host: "Host", stripe: "Stripe", rail: "Rail" };
export const TROUBLE = ["critical", "warning", "lost", "agent_missing"];

const SLOW_SHARE = 0.9;
const BUSY_GIGABITS = 1;

export class Fleet {
  constructor(answer) {
    Object.assign(this, answer);
    this.size = this.cells.state.length;
    this.tones = this.states.map(toneOf);
    this.hostOf = new Int32Array(this.size);
    this.firstCell = [];
    let start = 0;
    this.hosts.cells.forEach((count, host) => {
      this.firstCell.push(start);
      this.hostOf.fill(host, start, (start += count));
    });
  }

  tone = (cell) => this.tones[this.cells.state[cell]];
  value = (cell) => this.cells.value?.[cell] ?? null;
  incident = (cell) => this.incidents[this.cells.incident[cell]];
  isTroubled = (cell) => TROUBLE.includes(this.tone(cell)) || this.cells.incident[cell] !== null;

  describe(cell) {
    const host = this.hostOf[cell];
    return {
      ...{ host: this.hosts.name[host], cluster: this.hosts.cluster[host], rack: this.hosts.rack[host] },
      ...{ index: this.cells.index[cell], instance: this.cells.instance[cell], place: cell - this.firstCell[host] },
      ...this.states[this.cells.state[cell]],
      ...{ rail: this.rails[this.cells.rail[cell]], incident: this.incident(cell), value: this.value(cell) },
    };
  }

  /** The cell that a description from an earlier answer is now, or null. */
  find({ host, place }) {
    const at = this.hosts.name.indexOf(host);
    return at >= 0 && place < this.hosts.cells[at] ? this.firstCell[at] + place : null;
  }

  /** Each is {name, caption, section, cells, mean, incident}, in an order that does not depend on health. */
  groups(grouping) {
    const isOneCluster = new Set(this.hosts.cluster).size === 1;
    const railNames = this.rails.map((rail) => (grouping === "rail" ? railName(rail) : stripeName(rail)));
    const nameOf = {
      cluster: (host) => this.hosts.cluster[host],
      rack: (host) => this.hosts.rack[host],
      host: (host) => this.hosts.name[host],
    }[grouping];
    const byCluster = new Map();
    const hosts = Array.from(this.hosts.name.keys()).sort((a, b) => byName(this.hosts.name[a], this.hosts.name[b]));
    for (const host of hosts) {
      const cluster = this.hosts.cluster[host];
      const its = byCluster.get(cluster) ?? byCluster.set(cluster, new Map()).get(cluster);
      for (let cell = this.firstCell[host], end = cell + this.hosts.cells[host]; cell < end; cell++) {
        const name = (nameOf ? nameOf(host) : railNames[this.cells.rail[cell]]) ?? null;
        if (!its.has(name)) {
          const stripe = grouping === "rail" ? this.rails[this.cells.rail[cell]]?.stripe : null;
          const other = isOneCluster ? `No ${grouping}` : `${cluster}, no ${grouping}`;
          its.set(name, { name: name ?? other, isOther: name === null, cluster, section: name && `${cluster}\n${stripe}`, cells: [] });
        }
        its.get(name).cells.push(cell);
      }
    }
    const inOrder = (a, b) => a.isOther - b.isOther || byName(a.name, b.name);
    const groups = [...byCluster.values()]
      .map((its) => [...its.values()].sort(inOrder))
      .sort((a, b) => inOrder(a[0], b[0]) || byName(a[0].cluster, b[0].cluster))
      .flat();
    const repeated = Map.groupBy(groups, (group) => group.name);
    for (const group of groups) {
      if (repeated.get(group.name).length > 1) group.name = `${group.cluster} ${group.name}`;
      group.caption = grouping === "rack" && !isOneCluster && !group.name.includes(group.cluster) && group.cluster;
      this.#sumUp(group);
    }
    return groups;
  }

  #sumUp(group) {
    let [sum, known] = [0, 0];
    const touched = [];
    for (const cell of group.cells) {
      if (this.value(cell) !== null) [sum, known] = [sum + this.value(cell), known + 1];
      if (this.cells.incident[cell] !== null) touched.push(cell);
    }
    group.mean = known ? sum / known : null;
    const shared = [...Map.groupBy(touched, this.incident)].find(([, cells]) => cells.length * 2 > group.cells.length);
    group.incident = shared?.[0];
  }
}

const stripeName = ({ stripe }) => (stripe === null ? null : `Stripe ${stripe}`);

export function railName({ stripe, rail, leaf }) {
  if (rail === null) return leaf;
  return stripe === null ? `Rail ${rail}` : `Stripe ${stripe} rail ${rail}`;
}

/** The rails whose traffic is a tenth or more under the median of their stripe's, each with its `shortfall`. */
export function slowRails(rails) {
  const measured = rails.filter((rail) => !rail.isOther && rail.mean !== null);
  return [...Map.groupBy(measured, (rail) => rail.section).values()]
    .flatMap((stripe) => {
      const usual = stripe.map((rail) => rail.mean).sort((a, b) => a - b)[stripe.length >> 1];
      const slow = stripe.filter((rail) => usual >= BUSY_GIGABITS && rail.mean <= SLOW_SHARE * usual);
      return slow.map((rail) => Object.assign(rail, { shortfall: 1 - rail.mean / usual }));
    })
    .sort((a, b) => b.shortfall - a.shortfall);
}
