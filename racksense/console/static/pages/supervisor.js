// The supervisor: the reliability goal, what it proposes, hosts and clusters by risk, and people's answers.

import { currentRun } from "../shell/api.js";
import { el, render } from "../shell/dom.js";
import { UNKNOWN, isKnown, moment, number, plural, quantity, span, words } from "../shell/format.js";
import { exploreUrl, incidentUrl } from "../shell/links.js";
import { mark } from "../shell/marks.js";
import { empty } from "../shell/states.js";
import { table } from "../shell/table.js";
import { panel, stat } from "../shell/widgets.js";
import { actionLink, actionMark, actionTitle, answerButtons, expiry } from "./parts/actions.js";
import { commands, field } from "./parts/commands.js";
import { createPasskey, passkeyStanding } from "./parts/passkeys.js";

const AT_ONCE = 1000;

export default async function (page) {
  const { button, obstacle } = await commands(page);
  const keys = el(".controls");
  page.heading("Supervisor", obstacle, keys);
  const [stats, hosts, clusters, answers] = [el(".stats"), hostTable(), clusterTable(), answerTable(button)];
  const waiting = panel("Proposals", { flush: true });
  const ranked = panel("Hosts at risk", { tools: [hosts.csv], flush: true }, hosts.node);
  const region = el(
    ".stack",
    stats,
    waiting,
    ranked,
    panel("Clusters", { note: "By points per host", tools: [clusters.csv], flush: true }, clusters.node),
    panel("Feedback", { note: "Answers move later ranks", tools: [answers.csv], flush: true }, answers.node),
  );
  page.root.append(region);

  const entry = (proposal) =>
    el(
      "li",
      { "data-key": proposal.id ?? `${proposal.kind} ${proposal.host}` },
      el(
        "div",
        el("h3", proposal.id ? actionLink(proposal) : actionTitle(proposal)),
        el("p", proposal.reason),
        el("p.note", hostLink(proposal), ` in ${proposal.cluster} · ${proposal.state} ${moment(proposal.proposed)}`),
      ),
      proposal.id
        ? el(".controls", el("span.note", expiry(proposal)), answerButtons({ ...proposal, changed_by: "supervisor" }, button))
        : el("span.note", currentRun() ? "A live run would propose this" : "Not proposed yet"),
    );
  async function load(get) {
    const all = async (filter, cursor = null) => {
      const { items, next } = await get("/supervisor/proposals", { ...filter, limit: AT_ONCE, cursor });
      return next ? [...items, ...(await all(filter, next))] : items;
    };
    const lists = [{ state: "proposed" }, { state: "suggested" }, { answered: true }].map((filter) => all(filter));
    return Promise.all([get("/supervisor", { limit: AT_ONCE }), passkeyStanding(), ...lists]);
  }
  page.watch(region, load, ([seen, passkeys, proposed, suggested, answered]) => {
    render(keys, passkeyControls(passkeys, button));
    render(stats, figures(seen));
    // Oldest first, so that a new one moves no button from under the pointer.
    const entries = [...proposed.toSorted((a, b) => a.proposed.localeCompare(b.proposed)), ...suggested].map(entry);
    render(waiting.note, "Nothing happens until you approve");
    render(waiting.body, entries.length ? el("ul.entries.proposals", entries) : empty("Nothing waits for you"));
    const limited = seen.hosts.length < seen.hosts_with_evidence && ` · the first ${number(seen.hosts.length)}`;
    render(ranked.note, `As of ${moment(seen.time)}`, limited, seen.cut_short && " · the oldest evidence is left out");
    hosts.show(seen.hosts);
    const goals = new Map(seen.goals.map((goal) => [goal.cluster, goal]));
    clusters.show(seen.clusters.map((cluster) => ({ ...goals.get(cluster.cluster), ...cluster })));
    answers.show(answered.toSorted((a, b) => b.answered.localeCompare(a.answered)));
  });
}

const hours = (value) => number(value, value < 100 ? 1 : 0);
const losses = (list = []) => list.slice(0, 3).map(({ name, gpu_hours: lost }) => `${words(name)} ${hours(lost)}`).join(", ");
const goalMark = ({ met, healthy_percent: percent }) => (isKnown(met) ? mark(met ? "ok" : "critical", quantity(percent, "%", 2)) : UNKNOWN);
const hostLink = ({ host }) => el("a", { href: exploreUrl("host", host) }, host);
const signed = (points, digits) => `${points < 0 ? "−" : "+"}${number(Math.abs(points), digits)}`;

const why = (digits) => ({
  title: "Why",
  wide: true,
  value: ({ contributions }) => contributions.map((each) => `${each.words} (${signed(each.points, digits)})`).join("; "),
  cell: ({ contributions }) => el("ul.contributions", contributions.map((each) => el("li", each.words, " ", el("span.note", `(${signed(each.points, digits)})`)))),
});

function figures({ goals: [fleet], goal_days: days, hosts, ...seen }) {
  const [[cause], [host]] = [fleet.lost_to, fleet.costliest_hosts];
  const standing = isKnown(fleet.met) ? (fleet.met ? "met" : "missed") : "no data for";
  return [
    stat("Healthy GPU-hours", goalMark(fleet), `${standing} the goal of ${fleet.goal_percent} % over ${span(days * 86_400_000)}`),
    stat("Healthy", hours(fleet.healthy_gpu_hours), `GPU-hours, and ${hours(fleet.planned_gpu_hours)} of planned work`),
    stat("Lost", hours(fleet.lost_gpu_hours), `GPU-hours, of a budget of ${hours(fleet.budget_gpu_hours)}`),
    stat("Costliest cause", cause ? words(cause.name) : UNKNOWN, cause && `${hours(cause.gpu_hours)} GPU-hours`),
    stat("Costliest host", host ? el("span.short", host.name) : UNKNOWN, host && `${hours(host.gpu_hours)} GPU-hours`),
    stat("Hosts with evidence", number(seen.hosts_with_evidence), `of ${plural(seen.fleet_hosts, "host")}`),
  ];
}

function passkeyControls({ origin, required, items }, button) {
  const question = () => ({
    title: "Register a passkey?",
    text: ["It then signs your answers to actions. Someone with access to the server makes a code with ", el("code", "racksense supervisor invite"), "."],
    fields: [field("Invitation code", el("input", { name: "code", required: true, autocomplete: "off" }))],
    note: null,
    confirm: "Register",
    request: ({ code }) => ["/passkeys", { code }],
    sign: ({ code }) => createPasskey(code),
    done: "Your passkey is registered.",
  });
  const standing = `${required ? "Answers take a passkey. " : ""}You have ${items.length ? plural(items.length, "passkey") : "no passkey"}.`;
  return origin && [el("span.note", standing), button("Register a passkey", question)];
}

const hostTable = () =>
  table({
    name: "hosts-at-risk",
    key: (each) => each.host,
    atOnce: 10,
    nothing: () => empty("No host is at risk", "Hardware Xids, ECC errors, remapped rows, incidents and failed jobs count for 30 days."),
    columns: [
      { title: "Rank", numeric: true, value: (each) => each.rank },
      { title: "Host", value: (each) => each.host, cell: (each) => [hostLink(each), each.drained && el("span.note", " drained")] },
      { title: "Cluster", value: (each) => each.cluster },
      { title: "Points", numeric: true, value: (each) => each.points, cell: (each) => (each.most_at_risk ? mark("warning", number(each.points, 1)) : number(each.points, 1)) },
      why(1),
      {
        title: "Technician",
        value: ({ choice }) => choice?.technician,
        cell: ({ choice }) => (choice ? el("span", { title: choice.why, class: !choice.technician && "note" }, choice.technician ?? `needs ${choice.skill} skill`) : ""),
      },
    ],
  });

const clusterTable = () =>
  table({
    name: "clusters-at-risk",
    key: (each) => each.cluster,
    nothing: () => empty("No cluster has reported"),
    columns: [
      { title: "Rank", numeric: true, value: (each) => each.rank },
      { title: "Cluster", value: (each) => each.cluster, cell: ({ cluster }) => el("a", { href: exploreUrl("cluster", cluster) }, cluster) },
      { title: "Points per host", numeric: true, value: (each) => each.points_per_host, cell: (each) => number(each.points_per_host, 2) },
      why(2),
      { title: "Healthy", numeric: true, value: (each) => each.healthy_percent, cell: goalMark },
      { title: "Goal", numeric: true, value: (each) => each.goal_percent, cell: ({ goal_percent: goal }) => goal && `${goal} %` },
      { title: "GPU-hours lost to", value: (each) => losses(each.lost_to) || null },
    ],
  });

function answerTable(button) {
  const seenTo = ({ host }) => () => ({
    title: "Seen to?",
    text: [el("strong", host), el("br"), "This clears the host's faults so far. Its ticket is resolved, a drained host may be resumed, and its earlier evidence counts a fifth."],
    confirm: "Clear the host",
    request: () => ["/commands/clear", { target: `host/${host}` }],
    done: "The host is cleared.",
  });
  return table({
    name: "feedback",
    key: (each) => each.id,
    atOnce: 10,
    nothing: () => empty("No answers yet"),
    columns: [
      { title: "Answered", value: (each) => each.answered, cell: (each) => moment(each.answered) },
      { title: "Proposal", value: actionTitle, cell: actionLink },
      { title: "Verdict", only: "csv", value: (each) => each.verdict },
      { title: "State", value: (each) => each.state, cell: (each) => el("span", { title: each.note }, actionMark(each)) },
      { title: "By", value: (each) => each.answered_by },
      { title: "Reason", wide: true, value: (each) => each.answer || null },
      { title: "Proposed because", only: "csv", value: (each) => each.reason },
      {
        title: "",
        cell: (each) =>
          el(".controls.action-answers", each.incident && el("a", { href: incidentUrl(each.incident) }, "Incident"), each.in_force && button("Seen to", seenTo(each))),
      },
    ],
  });
}
