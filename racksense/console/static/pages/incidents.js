// Incidents: the list at /incidents, and one at /incidents/ID, where its ticket links to.

import { showIncident } from "./incidents/incident.js";
import { showIncidents } from "./incidents/list.js";
import { showStorm } from "./incidents/tickets.js";

export default function (page) {
  const [id] = page.parts;
  return !id ? showIncidents(page) : id.startsWith("storm-") ? showStorm(page, id) : showIncident(page, id);
}
