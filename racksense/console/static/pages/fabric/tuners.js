// The steps that the ECN and flowlet tuners have taken, proposed or advised.

import { render } from "../../shell/dom.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { panel } from "../../shell/widgets.js";
import { actionColumns } from "../parts/actions.js";

const KINDS = ["ecn_window", "flowlet_interval"];

export function tunersPanel(page) {
  const steps = table({
    name: "tuner-steps",
    key: (action) => action.id,
    atOnce: 10,
    nothing: () => empty("No steps", "The tuners are off by default, and move only when they see a reason."),
    columns: Object.values(actionColumns),
  });
  const node = panel("The tuners' steps", { tools: [steps.csv], flush: true }, steps.node);
  const load = (get) => {
    const target = page.query("switch") && `leaf/${page.query("switch")}`;
    return Promise.all(KINDS.map((kind) => get("/actions", { kind, target, cluster: page.query("cluster"), at: page.query("at") })));
  };
  const show = (answers) => {
    render(node.note, page.query("switch") && `on ${page.query("switch")}`);
    steps.show(answers.flatMap((answer) => answer.items).sort((a, b) => b.time.localeCompare(a.time)));
  };
  page.watch(node.body, load, show, { on: ["at", "switch", "cluster"], seconds: 10 });
  return node;
}
