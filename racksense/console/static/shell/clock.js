// The run's present, which is the server's and not the browser's, and how fresh the history is.

import { get } from "./api.js";

let read = { now: Date.now(), ticking: true, last: null, at: performance.now() };

export const clock = {
  now: () => Math.round(read.now + (read.ticking ? performance.now() - read.at : 0)),
  /** False for a replay, whose present is its last sample. */
  ticking: () => read.ticking,
  lastSample: () => read.last,

  async synchronise() {
    const answer = await get("/clock");
    const [now, last] = [answer.now, answer.last_sample].map((time) => time && Date.parse(time));
    read = { now, last, ticking: answer.ticking, at: performance.now() };
  },
};
