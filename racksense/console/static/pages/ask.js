// Ask: questions in plain language, each answered from the history with its rows and its query.

import { currentRun, question as send } from "../shell/api.js";
import { el, keep, render } from "../shell/dom.js";
import { inUtc } from "../shell/preferences.js";
import { answerView } from "./ask/answer.js";

const MAX_CHARACTERS = 500;
const TURNS_KEPT = 30;
const EXAMPLES = {
  GPUs: ["How many GPUs ran above their normal temperature?", "Which hosts had the most Xid errors?", "GPU utilisation by hour in the last 24 hours"],
  Incidents: ["Which incidents are open?", "How many incidents were there by cause?", "Which clusters had the most fan failures?"],
  "Fabric and power": ["Which switches had the most pause frames?", "Which breakers had the highest load?", "Network traffic by hour in the last 24 hours"],
  "Jobs, logs and parts": ["Which users had the most failed jobs?", "What are the most common log patterns?", "Which of the five most replaced parts has the greatest supply risk?"],
};

// By run. They outlive the page, so that a look at another one or a change of theme loses nothing.
const conversations = new Map();

export default function (page) {
  const run = currentRun();
  if (!conversations.has(run)) conversations.set(run, { turns: [], draft: "" });
  const talk = conversations.get(run);
  const views = new WeakMap();
  const timezone = inUtc() ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone;
  const isWaiting = () => talk.turns.some((turn) => !turn.reply && !turn.error);

  const input = el("input", {
    ...{ type: "text", "aria-label": "Question", maxlength: MAX_CHARACTERS, autocomplete: "off", value: talk.draft },
    oninput: () => (talk.draft = input.value),
    onkeydown: recall,
  });
  const submit = el("button.primary", "Ask");
  const restart = el("button", { type: "button", onclick: startOver }, "Start over");
  const note = el("p.note", `Times are in ${timezone}. Each answer says what it counted: check that it is what you meant.`);
  const form = el("form.ask-form", { onsubmit }, el("div", input, submit, restart), note);
  const log = el(".stack", { role: "log", "aria-label": "Conversation" });
  const examples = el(
    "section.ask-examples",
    { "aria-label": "Example questions" },
    Object.entries(EXAMPLES).map(([topic, questions]) =>
      el("div", el("h2", topic), questions.map((text) => el("button", { type: "button", onclick: () => ask(text) }, text))),
    ),
  );
  page.heading("Ask");
  page.root.append(examples, log, form);

  function onsubmit(event) {
    event.preventDefault();
    if (!input.value.trim() || isWaiting()) return;
    ask(input.value.trim());
    talk.draft = input.value = "";
  }

  function recall(event) {
    if (event.key !== "ArrowUp" || input.value) return;
    event.preventDefault();
    talk.draft = input.value = talk.turns.findLast((turn) => !turn.body.query)?.text ?? "";
  }

  function startOver() {
    talk.turns = [];
    draw();
  }

  /** A suggested follow-up brings its `query`, so that no model has to read it. */
  function ask(text, query = null) {
    const previous = talk.turns.findLast((turn) => turn.reply && !turn.reply.refused)?.reply.queries.at(-1).query;
    const turn = { text, body: { run, timezone, ...(query ? { query } : { question: text, previous }) } };
    talk.turns = [...talk.turns, turn].slice(-TURNS_KEPT);
    settle(turn);
  }

  async function settle(turn) {
    turn.error = null;
    draw();
    try {
      turn.reply = await send(turn.body.query ? "/query" : "/ask", turn.body);
    } catch (error) {
      turn.error = error;
    }
    talk.draw(); // of the page as it is mounted by now
  }

  function turnView(turn) {
    if (turn.reply && !views.has(turn)) views.set(turn, keep(answerView(page, turn.reply)));
    const leads = turn === talk.turns.at(-1) ? (turn.reply?.follow_ups ?? []) : [];
    const lead = ({ question, query }) => el("button", { type: "button", onclick: () => ask(question, query) }, question);
    return el(
      "article.ask-turn",
      { "aria-label": turn.text },
      el("h2", turn.text),
      views.get(turn) ?? (turn.error ? failed(turn) : el("p.ask-waiting", "Looking…")),
      leads.length > 0 && el(".controls.ask-leads", { role: "group", "aria-label": "Follow-up questions" }, leads.map(lead)),
    );
  }

  const failed = (turn) =>
    el(
      ".failure",
      { role: "alert" },
      el("strong", "No answer"),
      el("span", `${turn.error.message[0].toUpperCase()}${turn.error.message.slice(1)}.`),
      el("button", { type: "button", disabled: isWaiting(), onclick: () => settle(turn) }, "Try again"),
    );

  function draw() {
    if (page.signal.aborted) return;
    render(log, talk.turns.map(turnView));
    examples.hidden = talk.turns.length > 0;
    log.hidden = restart.hidden = !talk.turns.length;
    submit.disabled = isWaiting();
    input.placeholder = talk.turns.length ? "Ask another, or follow up: “and yesterday?”" : "Ask about GPUs, the fabric, power, incidents, jobs, logs or parts";
    // The button that was pressed may be gone.
    if (document.activeElement.matches("body, main, :disabled") || !document.activeElement.checkVisibility()) input.focus({ preventScroll: true });
    log.lastChild?.scrollIntoView({ block: "start" });
  }

  talk.draw = draw;
  draw();
  input.focus({ preventScroll: true });
}
