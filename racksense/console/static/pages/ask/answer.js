// One answer: its sentence, and for each of its statements a chart, the rows, and on demand the query and SQL.

import { el } from "../../shell/dom.js";
import { isKnown, plural, words } from "../../shell/format.js";
import { exploreUrl, incidentUrl } from "../../shell/links.js";
import { mark } from "../../shell/marks.js";
import { table } from "../../shell/table.js";
import { chartOf } from "./charts.js";

const DECLINED = {
  off_topic: ["pending", "Out of scope"],
  unanswerable: ["warning", "The data can't answer this"],
  ambiguous: ["warning", "Not sure what you mean"],
  no_data: ["pending", "No data"],
};
const LINKS = {
  cluster: (name) => exploreUrl("cluster", name),
  host: (name) => exploreUrl("host", name),
  incident: incidentUrl,
};
const PROSE = ["summary", "pattern"];
const figures = new Intl.NumberFormat("en", { maximumFractionDigits: 4 });

// Any other row begins with what it is about.
const isOneFigure = (rows) => rows.length === 1 && Object.keys(rows[0])[0] === "value";

export function answerView(page, { answer, refused, outcome, queries, rows }) {
  const rest = [...rows];
  const figure = !refused && isOneFigure(rows) && el("span.ask-figure", `${figures.format(rows[0].value)} ${queries[0].unit}`);
  return el(
    ".panel.ask-answer",
    el(".ask-text", refused && el("strong", mark(...DECLINED[outcome])), figure, el("p", answer)),
    queries.map((ran) => statement(page, ran, rest.splice(0, ran.row_count), refused)),
  );
}

function statement(page, { query, sql, parameters, unit }, rows, isRefused) {
  const picture = !isRefused && chartOf(page, query, rows, unit);
  const listing = table({ name: query.measure, atOnce: 10, columns: Object.keys(rows[0] ?? {}).map((name) => column(name, rows, unit)) });
  listing.show(rows);
  const given = Object.entries(query).filter(([, value]) => isKnown(value) && (typeof value !== "object" || Object.keys(value).length));
  const code = (title, text) => [el("h3", title), el("pre.mono", { tabindex: 0 }, text)];
  return [
    picture,
    rows.length > 0 &&
      el("details.ask-rows", { open: !picture && !isOneFigure(rows) }, el("summary", plural(rows.length, "row")), listing.csv, listing.node),
    el(
      "details.ask-query",
      el("summary", "Query and SQL"),
      code("Typed query", JSON.stringify(Object.fromEntries(given))),
      code("SQL", sql),
      code("Bound parameters", JSON.stringify(parameters)),
    ),
  ];
}

function column(name, rows, unit) {
  const numeric = rows.some((row) => typeof row[name] === "number");
  const shown = (value) => (numeric ? figures.format(value) : LINKS[name] ? el("a", { href: LINKS[name](value) }, value) : String(value));
  return {
    title: name === "value" && unit ? `Value (${unit})` : words(name),
    numeric,
    wide: PROSE.includes(name),
    value: (row) => row[name],
    cell: (row) => (isKnown(row[name]) ? shown(row[name]) : null),
  };
}
