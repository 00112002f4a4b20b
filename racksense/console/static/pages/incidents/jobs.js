// The jobs that ran where and while an incident lasted, and what it did to them.

import { el } from "../../shell/dom.js";
import { moment, number, quantity, words } from "../../shell/format.js";
import { mark } from "../../shell/marks.js";
import { table } from "../../shell/table.js";

const EFFECTS = { failed: ["critical", "Failed"], slowed: ["warning", "Slowed"], unknown: ["idle", "Unknown"] };

function effectMark({ effect, slowdown_percent: slowdown }) {
  const [tone, text] = EFFECTS[effect];
  return mark(tone, effect === "slowed" ? `${text} by up to ${quantity(Math.round(slowdown), "%")}` : text);
}

/** Such as "1 failed, 2 slowed". */
export function jobCounts({ items, next }) {
  const counts = Object.keys(EFFECTS).map((effect) => [items.filter((job) => job.effect === effect).length, effect]);
  const said = counts.filter(([count]) => count).map(([count, effect]) => `${number(count)} ${effect}`);
  return `${next ? `of the first ${number(items.length)}: ` : ""}${said.join(", ")}`;
}

export const jobTable = () =>
  table({
    name: "affected-jobs",
    key: (job) => `${job.job} ${job.submitted}`,
    atOnce: 8,
    columns: [
      { title: "Effect", value: (job) => job.effect, cell: effectMark },
      { title: "Job", value: (job) => job.job, cell: (job) => el("span.mono", job.job) },
      { title: "Name", wide: true, value: (job) => job.name },
      { title: "User", value: (job) => job.user || null },
      { title: "State", value: (job) => job.state, cell: (job) => words(job.state) },
      { title: "Started", value: (job) => job.started, cell: (job) => moment(job.started) },
      { title: "Ended", value: (job) => job.ended, cell: (job) => job.ended && moment(job.ended) },
    ],
  });
