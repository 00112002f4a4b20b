// Making, listing and ending silences.

import { clock } from "../../shell/clock.js";
import { el } from "../../shell/dom.js";
import { iso, moment, words } from "../../shell/format.js";
import { mark } from "../../shell/marks.js";
import { lengthOf, rangeLabel } from "../../shell/range.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel } from "../../shell/widgets.js";
import { choices, field } from "../parts/commands.js";
import { deviceLabel, deviceLink, kindOf } from "../parts/devices.js";

const LENGTHS = ["1h", "4h", "12h", "1d", "7d"];

const scopeText = (scope) => `${words(kindOf(scope))} ${deviceLabel(scope)}`;
const causesText = ({ causes }) => (causes.length ? causes.map(words).join(", ") : "All but leaks");

/** Those that a silence of this incident could have, narrowest first. */
export const scopesOf = ({ culprit, host, cluster }) => [...new Set([culprit, host && `host/${host}`, `cluster/${cluster}`].filter(Boolean))];

export const silenceQuestion = (incident) => ({
  title: "Silence",
  text: "Faults in this scope open no new incident meanwhile. Those that are open stay so, with their tickets.",
  fields: [
    field("Scope", choices("scope", scopesOf(incident).map((scope) => [scope, scopeText(scope)]))),
    field("Causes", choices("cause", [[incident.cause, `${words(incident.cause)} only`], ["", "All but leaks"]])),
    field("For", choices("length", LENGTHS.map((length) => [length, rangeLabel(length)]))),
  ],
  confirm: "Silence",
  request: ({ scope, cause, length }) => ["/silences", { scope, causes: cause ? [cause] : [], until: iso(clock.now() + lengthOf(length)) }],
  done: "Silenced.",
});

export const endButton = ({ scope, id }, button) =>
  button("End", () => ({
    title: "End this silence?",
    text: `Faults that remain on ${scopeText(scope)} then open incidents.`,
    confirm: "End silence",
    request: () => ["/silences/end", { scope, id }],
    done: "The silence has ended.",
  }));

export const silenceEntry = (silence, button) =>
  el(
    "li",
    { "data-key": `${silence.scope} ${silence.id}` },
    el("span", el("strong", scopeText(silence.scope)), `: ${causesText(silence)}`),
    endButton(silence, button),
    el("span.note.whole", `${silence.active ? "Until" : `From ${moment(silence.start, { seconds: false })} until`} ${moment(silence.until, { seconds: false })}, by ${silence.issued_by}`),
  );

export function silencesPanel(page, button, obstacle) {
  const when = (title, name) => ({ title, value: (each) => each[name], cell: (each) => moment(each[name], { seconds: false }) });
  const list = table({
    name: "silences",
    key: (each) => `${each.scope} ${each.id}`,
    nothing: () => empty("Nothing is silenced", "An incident's page can silence its culprit."),
    columns: [
      { title: "State", value: (each) => (each.active ? "in force" : "planned"), cell: (each) => (each.active ? mark("pending", "In force") : mark("idle", "Planned")) },
      { title: "Scope", value: (each) => each.scope, cell: (each) => deviceLink(each.scope, {}, scopeText(each.scope)) },
      { title: "Causes", value: causesText },
      ...[when("From", "start"), when("Until", "until")],
      { title: "By", value: (each) => each.issued_by },
      { title: "Note", wide: true, value: (each) => each.note },
      { title: "", cell: (each) => endButton(each, button) },
    ],
  });
  const node = panel("Silences", { tools: [obstacle, list.csv], flush: true }, list.node);
  page.watch(node.body, (get) => get("/silences", { run: null, limit: 1000 }), ({ items }) => list.show(items), { on: [] });
  return node;
}
