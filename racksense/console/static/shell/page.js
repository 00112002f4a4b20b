// What a page's module is given: its place in the document, its address, and data that keeps itself fresh.

import { get, withQuery } from "./api.js";
import { el } from "./dom.js";
import { failure } from "./states.js";

const REFRESH_SECONDS = 5;

export class Page {
  #leaving = new AbortController();
  #followers = [];
  #refreshers = [];
  #seen = new URLSearchParams(location.search);

  /** `parts` is the path below the page's own: ["host", "n01"] for /explore/host/n01. */
  constructor(root, parts) {
    this.root = root;
    this.parts = parts;
    /** Aborted when the viewer leaves. */
    this.signal = this.#leaving.signal;
  }

  title(text) {
    document.title = `${text} · racksense`;
  }

  query(name, otherwise = null) {
    return this.#seen.get(name) ?? otherwise;
  }

  /** The parameter if it is one of `allowed`, else the first of them. */
  choice(name, allowed) {
    return allowed.includes(this.query(name)) ? this.query(name) : allowed[0];
  }

  /** Changes the address; null removes a parameter. With `replace`, Back skips the step. */
  set(changes, { replace = false } = {}) {
    const address = withQuery(location.pathname, { ...Object.fromEntries(this.#seen), ...changes });
    if (address === location.pathname + location.search) return;
    history[replace ? "replaceState" : "pushState"](null, "", address);
    this.addressChanged();
  }

  /** Calls `follow` now, and whenever a parameter changes: any, or one of those in `on`. */
  follow(follow, on = null) {
    this.#followers.push({ follow, on });
    follow();
  }

  /** Runs `load(get)` and hands its answer to `show`: now, every few `seconds` while the tab is visible, and when a
   *  parameter changes (any, or one of `on`). `region` shows the loading and error states, and after a failure keeps
   *  what it had. Of a list of regions, the first tells of the failure. */
  watch(regions, load, show, { seconds = REFRESH_SECONDS, on = null } = {}) {
    const [region, ...others] = [regions].flat();
    const set = (name, value) => [region, ...others].forEach((each) => (value ? each.setAttribute(name, value) : each.removeAttribute(name)));
    let turn, timer, notice;
    const run = async (isNewQuestion) => {
      turn?.abort();
      clearTimeout(timer);
      if (this.signal.aborted) return;
      const { signal } = (turn = new AbortController());
      const started = performance.now();
      if (isNewQuestion) set("aria-busy", "true");
      let problem = null;
      try {
        const answer = await load((path, parameters) => get(path, parameters, signal));
        if (signal.aborted) return;
        set("data-state", "ready"); // first, so that what is drawn can measure its room
        await show(answer);
      } catch (error) {
        problem = error;
      }
      if (signal.aborted) return;
      if (problem && problem.status === undefined) reportError(problem);
      set("aria-busy", null);
      // What answers an earlier question must not pass for the answer to this one.
      const hasAnswer = !isNewQuestion && ["ready", "stale"].includes(region.dataset.state);
      set("data-state", !problem ? "ready" : hasAnswer ? "stale" : "failed");
      if (notice?.dataset.message !== problem?.message || !notice?.isConnected) {
        notice?.remove();
        notice = problem && failure(problem, region.dataset.state === "stale", () => run(false));
        if (notice) region.prepend(notice);
      }
      // A slow answer is asked for less often.
      timer = setTimeout(whenVisible, Math.max(seconds * 1000, 3 * (performance.now() - started)));
    };
    const resume = () => run(false);
    const whenVisible = () =>
      document.hidden ? document.addEventListener("visibilitychange", resume, { once: true, signal: this.signal }) : resume();
    this.signal.addEventListener("abort", () => {
      turn.abort();
      clearTimeout(timer);
    });
    set("data-state", "loading");
    this.#refreshers.push(resume);
    this.follow(() => run(true), on);
  }

  /** Asks again at once, as after a command. */
  refresh() {
    for (const refresh of this.#refreshers) refresh();
  }

  /** Puts the page's heading, and its controls to the right of it. Returns the heading. */
  heading(text, ...controls) {
    const heading = el("h1", text);
    if (typeof text === "string") this.title(text);
    this.root.append(el(".heading", heading, el(".controls", controls)));
    return heading;
  }

  addressChanged() {
    const before = this.#seen;
    this.#seen = new URLSearchParams(location.search);
    for (const { follow, on } of [...this.#followers]) {
      if (!on || on.some((name) => before.get(name) !== this.#seen.get(name))) follow();
    }
  }

  leave() {
    this.#leaving.abort();
  }
}
