// The one tooltip, for what is drawn rather than written.

import { el, render } from "./dom.js";

const GAP = 14;
const node = el(".tooltip", { role: "tooltip", hidden: true });
document.body.append(node);

/** Beside a point of the window. */
export function showTooltip(x, y, ...children) {
  render(node, children);
  node.hidden = false;
  const beside = (point, size, room) => Math.max(4, point + GAP + size < room ? point + GAP : point - GAP - size);
  node.style.translate = `${beside(x, node.offsetWidth, innerWidth)}px ${beside(y, node.offsetHeight, innerHeight)}px`;
}

export function hideTooltip() {
  node.hidden = true;
}

for (const name of ["click", "popstate", "wheel"]) addEventListener(name, hideTooltip, { passive: true });
addEventListener("keydown", (event) => event.key === "Escape" && hideTooltip());
