// A ticket's link, and how far it has got.

import { el, render } from "../../shell/dom.js";
import { UNKNOWN, moment, words } from "../../shell/format.js";
import { address, incidentUrl, outsideUrl } from "../../shell/links.js";
import { mark } from "../../shell/marks.js";
import { empty } from "../../shell/states.js";
import { table } from "../../shell/table.js";
import { facts, panel, timeAgo } from "../../shell/widgets.js";

const DELIVERIES = {
  delivered: ["ok", "Delivered", null],
  waiting: ["warning", "Waiting", "ServiceNow does not have its last change yet. racksense keeps trying."],
  rejected: ["critical", "Rejected", "ServiceNow refused its last change. racksense keeps trying."],
  folded: ["capped", "Folded", "The storm limit holds it back, and a summary ticket names it."],
  shadow: ["idle", "Shadow", "Nothing is sent, because delivery is not switched on for it."],
};

const deliveryMark = (delivery) => mark(...DELIVERIES[delivery].slice(0, 2));

const ticketLink = (number, url) =>
  number && (outsideUrl(url) ? el("a", { href: outsideUrl(url), target: "_blank", rel: "noopener noreferrer" }, `${number} ↗`) : number);

/** The number, and the delivery unless all is well. */
export function ticketCell({ ticket_number: number, ticket_url: url, ticket_delivery: delivery }) {
  return delivery ? el("span.ticket", ticketLink(number, url), delivery !== "delivered" && deliveryMark(delivery)) : UNKNOWN;
}

export function ticketFacts(ticket) {
  if (!ticket) return empty("No ticket yet", "The tickets role has not told of this incident.");
  const { number, url, delivery, state, waiting_since: waiting, error, folded_into: summary, time } = ticket;
  return facts([
    ["Number", ticketLink(number, url)],
    ["Delivery", [deliveryMark(delivery), DELIVERIES[delivery][2] && el("p.note", DELIVERIES[delivery][2])]],
    ["In ServiceNow", state && words(state)],
    ["Waiting since", waiting && moment(waiting)],
    ["Last error", error],
    ["Summary", summary && el("a", { href: incidentUrl(summary) }, summary)],
    ["Last change", timeAgo(time)],
  ]);
}

/** A storm's summary is a ticket with no incident of its own. */
export function showStorm(page, id) {
  page.title("Storm summary");
  page.heading([el("a.trail", { href: address(["incidents"]) }, "Incidents"), el("span.trail", " / "), "Storm summary"]);
  const folded = table({
    name: "folded-incidents",
    key: (each) => each.incident,
    nothing: () => empty("None any more"),
    columns: [
      { title: "Incident", wide: true, value: (each) => each.summary, cell: (each) => el("a", { href: incidentUrl(each.incident) }, each.summary) },
      { title: "Changed", value: (each) => each.time, cell: (each) => moment(each.time) },
    ],
  });
  const own = panel("Ticket");
  const region = el(".split.top", panel("Incidents folded into it", { tools: [folded.csv], flush: true }, folded.node), own);
  page.root.append(region);
  const load = (get) => Promise.all([get(`/tickets/${encodeURIComponent(id)}`), get("/tickets", { folded_into: id, limit: 1000 })]);
  page.watch(region, load, ([ticket, { items }]) => (render(own.body, ticketFacts(ticket)), folded.show(items)));
}
