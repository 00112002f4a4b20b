// The age of the data, always in sight. A page that has stopped moving must not pass for a quiet fleet.

import { currentRun } from "./api.js";
import { clock } from "./clock.js";
import { el, render } from "./dom.js";
import { moment, span } from "./format.js";
import { mark } from "./marks.js";

const POLL_MS = 5000;
const STALE_MS = 120_000;

export const freshness = el(".freshness");
let problem = null;

/** Resolves once the server has told its time, or failed to. */
export async function keepFresh() {
  try {
    if (!document.hidden || clock.lastSample() === null) await clock.synchronise();
    problem = null;
  } catch (error) {
    problem = error;
  }
  draw();
  setTimeout(keepFresh, POLL_MS);
}

function draw() {
  const [tone, text, warning] = verdict();
  freshness.title = clock.lastSample() ? `Last GPU sample: ${moment(clock.lastSample())}` : "";
  render(freshness, mark(tone, text));
  render(document.querySelector("#banner"), warning && el("p", mark(tone, warning)));
}

function verdict() {
  const last = clock.lastSample();
  if (problem) return ["critical", "Offline", `No news: ${problem.message}. What you see may be out of date. The console keeps trying.`];
  if (last === null) return ["idle", "No samples yet"];
  if (!clock.ticking()) return ["pending", "Replay", `This is the replay ${currentRun()}, which ends at ${moment(last)}.`];
  const age = clock.now() - last;
  if (age < STALE_MS) return ["ok", `Data ${span(age)} old`];
  return ["warning", `Data ${span(age)} old`, `No GPU sample has reached the history since ${moment(last)}. What you see may be out of date.`];
}

setInterval(draw, 1000);
