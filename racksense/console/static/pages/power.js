// The load on each breaker and the thermal guard's tiers, at any moment.

import { el, render } from "../shell/dom.js";
import { UNKNOWN, byName, isKnown, iso, moment, number, plural, quantity, scaled, span, toMs, words } from "../shell/format.js";
import { exploreUrl, incidentUrl } from "../shell/links.js";
import { mark } from "../shell/marks.js";
import { momentOf, timeSlider } from "../shell/slider.js";
import { empty } from "../shell/states.js";
import { table } from "../shell/table.js";
import { panel, stat } from "../shell/widgets.js";
import { BANK_STATES, bankMark, loadMeter, meterKey } from "./parts/banks.js";
import { shortGpu } from "./parts/devices.js";
import { clusterPicker, findBox, isFound, viewWith } from "./parts/filters.js";
import { traces } from "./parts/traces.js";

const MOST_BANKS = 10_000;
const HOUR_MS = 3_600_000;
const TIERS = [
  ["ok", "No tier"],
  ["capped", "Tier 1"],
  ["warning", "Tier 2"],
  ["critical", "Tier 3"],
];

export default function (page) {
  const clusters = clusterPicker(page);
  page.heading("Power", clusters.node, findBox(page, "PDU, rack or host"));
  let latest;
  const [banks, guarded, stats] = [bankTable(page, () => latest.banks.length), guardTable(), el(".stats")];
  const breakers = panel("Breakers", { tools: [meterKey(), banks.csv], flush: true }, banks.node);
  const guard = panel("Thermal guard", { note: "GPUs in a tier, or that it spoke of in the day before", tools: [guarded.csv], flush: true }, guarded.node);
  const region = el(".stack", stats, bankPanel(page), breakers, guard);
  page.root.append(timeSlider(page), region);

  function draw() {
    if (!latest) return;
    clusters.offer([...latest.banks, ...latest.gpus].map((each) => each.cluster));
    const [here, gpus] = [latest.banks, latest.gpus].map((rows) => rows.filter((row) => clusters.has(row.cluster)));
    const urgency = (bank) => (bank.incident?.cause === "breaker_trip" ? 0 : Object.keys(BANK_STATES).indexOf(bank.state));
    render(stats, figures(here, gpus));
    banks.show(here.filter((bank) => isFound(page, bank.feed, ...bank.racks)).sort((a, b) => urgency(a) - urgency(b) || byName(a.feed, b.feed)));
    guarded.show(gpus.filter((gpu) => isFound(page, gpu.host, gpu.gpu)).sort((a, b) => b.tier - a.tier || b.time.localeCompare(a.time)));
  }

  async function load(get) {
    const at = page.query("at");
    const [banks, guard, ...incidents] = await Promise.all([
      get("/banks", { at, limit: MOST_BANKS }),
      get("/guard", { at, limit: 1000 }),
      ...["breaker_overload", "breaker_trip"].map((cause) => get("/incidents", { at, cause, open: true, limit: 1000 })),
    ]);
    // A trip that is only suspected shows in no reading, so it comes from its incident.
    const blamed = new Map(incidents.flatMap((each) => each.items).map((incident) => [incident.culprit, incident]));
    return { banks: banks.items.map((bank) => ({ ...bank, incident: blamed.get(`breaker/${bank.feed}`) })), gpus: guard.items };
  }
  page.watch(region, load, (answer) => ((latest = answer), draw()), { on: ["at"] });
  page.follow(draw, ["cluster", "find", "bank"]);
}

function figures(banks, gpus) {
  const counted = (label, tone, count, detail) => stat(label, count ? mark(tone, number(count)) : "0", detail);
  const inState = (state, detail) => counted(BANK_STATES[state][1], BANK_STATES[state][0], banks.filter((bank) => bank.state === state).length, detail);
  const inTier = (tier, detail) => counted(`Guard tier ${tier}`, TIERS[tier][0], gpus.filter((gpu) => gpu.tier === tier).length, detail);
  const read = banks.filter((bank) => bank.state !== "unknown");
  const metered = read.filter((bank) => isKnown(bank.power_watts));
  const busiest = read.filter((bank) => isKnown(bank.load_percent)).sort((a, b) => b.load_percent - a.load_percent)[0];
  return [
    metered.length > 0 && stat("Power", scaled(metered.reduce((watts, bank) => watts + bank.power_watts, 0), "W"), `on ${number(metered.length)} of ${plural(banks.length, "bank")}`),
    stat("Highest load", quantity(busiest?.load_percent, "%"), busiest?.feed ?? "no bank reports"),
    inState("tripped", `of ${plural(banks.length, "breaker")}`),
    inState("overloaded", banks.length > 0 && `${number(banks[0].limit_percent)} % of the rating`),
    inState("no_headroom", "for a failover"),
    inState("unknown", "no recent reading"),
    inTier(1, "GPUs: back off"),
    inTier(2, "GPUs: lower the power"),
    inTier(3, "GPUs: emergency"),
  ];
}

function bankTable(page, count) {
  const choose = ({ feed }) => el("a", { href: viewWith({ bank: feed }) }, feed);
  const amount = (title, name, unit) => ({ title, numeric: true, value: (bank) => bank[name], cell: (bank) => (bank.state === "unknown" ? UNKNOWN : quantity(bank[name], unit)) });
  return table({
    name: "breakers",
    key: (bank) => bank.feed,
    nothing: () => (count() ? empty("No bank matches") : empty("No breakers", "They appear once a PDU is polled, or the inventory names feeds.")),
    columns: [
      { title: "Bank", value: (bank) => bank.feed, cell: choose },
      { title: "State", value: (bank) => bank.state, cell: bankMark },
      { title: "Load", wide: true, value: (bank) => bank.load_percent, cell: loadMeter, meterKey },
      amount("After a failover", "failover_percent", "%"),
      amount("Current", "current_amps", "A"),
      amount("Rating", "rated_amps", "A"),
      { title: "Watts", only: "csv", value: (bank) => bank.power_watts },
      { title: "Racks", value: (bank) => bank.racks.join(" ") || null },
      { title: "Hosts", numeric: true, value: (bank) => bank.hosts },
      { title: "Age", numeric: true, value: (bank) => bank.time, cell: (bank) => bank.time && span(momentOf(page) - toMs(bank.time)) },
      { title: "Incident", value: ({ incident }) => incident?.id, cell: ({ incident }) => (incident ? el("a", { href: incidentUrl(incident.id) }, mark(incident.severity, words(incident.cause))) : "") },
    ],
  });
}

const guardTable = () =>
  table({
    name: "guard",
    key: (gpu) => `${gpu.host} ${gpu.gpu}`,
    nothing: () => empty("Nothing to tell", "No agent's guard has had a hot GPU."),
    columns: [
      { title: "Tier", value: (gpu) => gpu.tier, cell: (gpu) => mark(...(TIERS[gpu.tier] ?? ["warning", `Tier ${gpu.tier}`])) },
      { title: "Host", value: (gpu) => gpu.host, cell: (gpu) => el("a", { href: exploreUrl("host", gpu.host) }, gpu.host) },
      { title: "GPU", value: (gpu) => gpu.gpu, cell: (gpu) => el("a", { href: exploreUrl("gpu", gpu.gpu), title: gpu.gpu }, shortGpu(gpu.gpu)) },
      { title: "Highest in the day", value: (gpu) => gpu.highest_tier, cell: (gpu) => `${gpu.highest_tier ? `Tier ${gpu.highest_tier}` : "None"}${gpu.escalated ? ", escalated" : ""}` },
      { title: "Last word", wide: true, value: (gpu) => gpu.text },
      { title: "When", value: (gpu) => gpu.time, cell: (gpu) => moment(gpu.time) },
    ],
  });

/** The chosen bank beside those that share its hosts, and what those hosts' GPUs drew. */
function bankPanel(page) {
  const charts = traces(page);
  const close = el("button.subtle", { type: "button", onclick: () => page.set({ bank: null }) }, "Close");
  const node = panel("Bank", { note: "The 3 hours before", tools: [close] }, charts.node);
  page.follow(() => {
    node.hidden = !page.query("bank");
    render(node.querySelector("h2"), page.query("bank"));
    if (!node.hidden) scrollTo({ top: 0, behavior: "smooth" });
  }, ["bank"]);
  const load = (get) => {
    const wanted = node.hidden ? [] : ["bank_current", "gpu_power"].map((metric) => ({ metric, device: `breaker/${page.query("bank")}` }));
    return charts.load(get, wanted, { since: iso(momentOf(page) - 3 * HOUR_MS), until: iso(momentOf(page)) });
  };
  page.watch(node.body, load, (answers) => charts.show(answers), { on: ["bank", "at"], seconds: 15 });
  return node;
}
