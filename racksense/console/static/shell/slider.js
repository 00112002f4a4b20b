// The time slider. It puts `at` into the address, or nothing for the present, and shows when incidents were open.

import { clock } from "./clock.js";
import { el, keep, render } from "./dom.js";
import { iso, moment, span, toMs, wallTime, zone } from "./format.js";
import { RANGES, lengthOf, rangeLabel } from "./range.js";
import { timeField } from "./timefield.js";
import { dropdown } from "./widgets.js";

const STEPS = 720;
const SETTLE_MS = 150;
const SPANS = [...RANGES, "30d"];
const TICKS_MS = ["10m", "30m", "2h", "3h", "1d", "7d", "30d", "180d", "1000d"].map(lengthOf);

/** The moment that the page shows, in milliseconds. */
export const momentOf = (page) => Date.parse(page.query("at")) || clock.now();

export function timeSlider(page) {
  let first, last, settling, incidents = [];
  const goTo = (ms, options) => page.set({ at: ms === null ? null : iso(Math.floor(ms / 1000) * 1000) }, options);
  const pointed = () => (+thumb.value === STEPS ? null : first + ((last - first) * thumb.value) / STEPS);

  const thumb = el("input", {
    ...{ type: "range", min: 0, max: STEPS, "aria-label": "Time" },
    oninput() {
      describe(pointed());
      clearTimeout(settling);
      settling = setTimeout(() => {
        settling = null;
        // Back returns to the present in one step, however long the slide.
        if (!page.signal.aborted) goTo(pointed(), { replace: page.query("at") !== null });
      }, SETTLE_MS);
    },
  });
  const exact = timeField("Moment", {
    onkeydown: (event) => event.key === "Enter" && exact.node.reportValidity(),
    onchange: () => exact.node.validity.valid && goTo(exact.read() < clock.now() ? exact.read() : null),
    onblur: draw,
  });
  const live = el("button", { type: "button", onclick: () => goTo(null) }, "Live");
  const [lane, ticks] = [el(".slider-incidents"), el(".slider-ticks", { "aria-hidden": "true" })];
  const spans = dropdown(page, "span", "Last", Object.fromEntries(SPANS.map((each) => [each, rangeLabel(each)])), "1d");
  const node = keep(el(".slider", spans, el(".slider-track", lane, thumb, ticks), el("label.field", exact.node, el("span", zone())), live));

  function describe(at) {
    thumb.ariaValueText = at === null ? "Live" : moment(at);
    live.ariaPressed = String(at === null);
    node.classList.toggle("past", at !== null);
    if (document.activeElement !== exact.node) exact.write(at ?? clock.now());
  }

  function measure() {
    last = clock.now();
    first = Math.min(last - lengthOf(page.choice("span", ["1d", ...SPANS])), momentOf(page));
  }

  function draw() {
    if (settling || thumb.matches(":active")) return;
    measure();
    const at = Date.parse(page.query("at")) || null;
    const share = (ms) => Math.min(1, Math.max(0, (ms - first) / (last - first)));
    thumb.value = at === null ? STEPS : Math.min(STEPS - 1, Math.round(STEPS * share(at)));
    describe(at);
    const bar = (incident) => {
      const [start, end] = [toMs(incident.since), incident.open ? last : toMs(incident.time)];
      return el("button", {
        ...{ type: "button", tabindex: -1, "data-key": incident.id, class: `tone-${incident.severity}` },
        title: `${incident.summary}\n${moment(start)}, for ${span(end - start)}`,
        style: { left: `${100 * share(start)}%`, width: `${100 * (share(end) - share(start))}%` },
        // The middle, since an incident opens some minutes after its onset and resolves some after its end.
        onclick: () => goTo((start + end) / 2),
      });
    };
    render(lane, incidents.filter((each) => each.open || toMs(each.time) > first).toReversed().map(bar));
    render(ticks, tickTimes(first, last).map((ms) => el("span", { style: { left: `${100 * share(ms)}%` } }, tickLabel(ms))));
  }

  page.follow(draw, ["at", "span"]);
  page.watch(
    el("div"), // The slider works without its incidents, and the page's own regions tell of a failure.
    (get) => get("/incidents", { limit: 300 }),
    ({ items }) => {
      incidents = items.filter((incident) => !incident.duplicate_of);
      draw();
    },
    { on: [] },
  );
  return node;
}

function tickTimes(first, last) {
  const step = TICKS_MS.find((each) => (last - first) / each <= 8) ?? TICKS_MS.at(-1);
  const offset = Date.parse(`${wallTime(last)}Z`) - Math.floor(last / 1000) * 1000;
  const times = [];
  for (let ms = Math.ceil((first + offset) / step) * step - offset; ms < last; ms += step) times.push(ms);
  return times;
}

function tickLabel(ms) {
  const time = wallTime(ms).slice(11, 16);
  return time === "00:00" ? moment(ms).split(" ").slice(0, 3).join(" ") : time;
}
