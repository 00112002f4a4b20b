// Addresses of the console's views. They stay within the run that is being looked at.

import { currentRun, withQuery } from "./api.js";

/** address(["incidents", id], {at}) */
export const address = (parts, parameters = {}) =>
  withQuery(`/${parts.map(encodeURIComponent).join("/")}`, { run: currentRun(), ...parameters });

/** `kind` is cluster, host or gpu. A MIG instance is its GPU with `instance`. */
export const exploreUrl = (kind, name, parameters) => address(["explore", kind, name], parameters);
export const incidentUrl = (id) => address(["incidents", id]);

/** Someone else's address, such as a ticket's; null unless it is one of the web. */
export const outsideUrl = (url) => (/^https?:\/\//i.test(url ?? "") ? url : null);
