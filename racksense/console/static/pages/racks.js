// NVLink domains: all of them at /racks, and one at /racks/NAME.

import { showRack } from "./racks/rack.js";
import { showRacks } from "./racks/room.js";

export default (page) => (page.parts.length ? showRack(page, page.parts.join("/")) : showRacks(page));
