// /explore lists the clusters; /explore/KIND/NAME shows a cluster, host or GPU over a range of time.

import { el } from "../shell/dom.js";
import { RANGE_PARAMETERS, rangeOf, rangePicker } from "../shell/range.js";
import { empty } from "../shell/states.js";
import { behaviour } from "./explorer/charts.js";
import { clusterView, clustersPanel } from "./explorer/cluster.js";
import { correlationPanel } from "./explorer/correlation.js";
import { deviceView } from "./explorer/device.js";
import { eventsPanel } from "./explorer/events.js";
import { peersPanel } from "./explorer/peers.js";

const VIEWS = { cluster: clusterView, host: deviceView, gpu: deviceView };

export default function (page) {
  const [kind, ...rest] = page.parts;
  const name = rest.join("/");
  if (!kind) {
    page.heading("Explorer");
    page.root.append(clustersPanel(page));
  } else if (!Object.hasOwn(VIEWS, kind) || !name) {
    page.root.append(empty("Nothing is at this address", "The explorer shows a cluster, a host or a GPU. Press / to search."));
  } else {
    explore(page, kind, name);
  }
}

function explore(page, kind, name) {
  const subject = {
    kind,
    name,
    heading: page.heading(name, rangePicker(page)),
    instance: () => (kind === "gpu" ? page.query("instance") : null),
    /** What the API's routes take. */
    scope: () => ({ [kind]: name, ...rangeOf(page) }),
    /** Statuses are those at the end of the range. */
    at: () => (page.query("until") ? rangeOf(page).until : null),
    /** The range, for links to other devices. */
    range: () => Object.fromEntries(RANGE_PARAMETERS.map((each) => [each, page.query(each)])),
    on: [...RANGE_PARAMETERS, "instance"],
  };
  const below = el(".stack");
  // The rest waits until the device is known to exist, so that a wrong name is one error and not a page of them.
  VIEWS[kind](page, subject, (...middle) => {
    const { figures, charts } = behaviour(page, subject);
    const pair = el(".grid.explorer-pair", peersPanel(page, subject), correlationPanel(page, subject));
    below.append(figures, charts, ...middle, pair, eventsPanel(page, subject));
  });
  page.root.append(below);
}
