// The canvas, and a cursor on it that the pointer and the keyboard share.

import { el, keep, render } from "../../shell/dom.js";
import { hideTooltip, showTooltip } from "../../shell/tooltip.js";
import { cellAt, layOut, neighbour } from "./layout.js";
import { paint } from "./paint.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** `card(description)` gives a cell's tooltip, and `open(description, inNewTab)` goes to it.
 *  Returns {node, show(scene), point(cell)}; a scene is what `paint` takes, with groups, byHost and zoom for a layout. */
export function honeycomb(page, { card, open }) {
  let scene, pointed = null;
  const canvas = el("canvas");
  const cursor = el(".honeycomb-cursor", { hidden: true });
  const sheet = el(".honeycomb-sheet", canvas, cursor);
  const spoken = el(".unseen", { "aria-live": "polite" });
  const node = keep(
    el(
      ".honeycomb",
      {
        ...{ tabindex: 0, role: "application" },
        "aria-label": "GPU map. Arrow keys move, N and P go to the next and previous GPU in trouble, and Enter opens it.",
        onscroll: draw,
        onpointermove: (event) => point(under(event)),
        onpointerleave: () => point(null),
        onblur: () => point(null),
        onclick: (event) => choose(under(event), event.ctrlKey || event.metaKey),
        onkeydown,
      },
      sheet,
      spoken,
    ),
  );

  function under({ clientX, clientY }) {
    const { left, top } = sheet.getBoundingClientRect();
    return scene?.layout ? cellAt(scene.layout, clientX - left, clientY - top, scene.fleet.isTroubled) : null;
  }

  function choose(cell, inNewTab) {
    if (cell !== null) open(scene.fleet.describe(cell), inNewTab);
  }

  function onkeydown(event) {
    if (!scene?.layout || event.altKey || event.ctrlKey || event.metaKey) return;
    const inOrder = () => scene.groups.flatMap((group) => group.cells);
    const step = { n: 1, p: -1 }[event.key.toLowerCase()];
    if (ARROWS[event.key]) {
      visit(pointed === null ? scene.groups[0].cells[0] : (neighbour(scene.layout, pointed, ...ARROWS[event.key]) ?? pointed));
    } else if (step) {
      const cells = step > 0 ? inOrder() : inOrder().reverse();
      const here = cells.indexOf(pointed) + 1;
      visit([...cells.slice(here), ...cells.slice(0, here)].find(scene.fleet.isTroubled) ?? pointed);
    } else if (event.key === "Enter") choose(pointed, false);
    else return;
    event.preventDefault();
  }

  /** Brings a cell into view, and says what it is. */
  function visit(cell) {
    if (cell === null) return;
    const y = scene.layout.y[cell];
    if (y < node.scrollTop + 10 || y > node.scrollTop + node.clientHeight - 10) node.scrollTop = y - node.clientHeight / 2;
    node.focus();
    point(cell);
    render(spoken, card(scene.fleet.describe(cell)));
  }

  function point(cell) {
    if (cell === null && pointed === null) return;
    pointed = cell;
    cursor.hidden = cell === null;
    node.classList.toggle("pointing", cell !== null);
    if (cell === null) return hideTooltip();
    const { x, y, pitch } = scene.layout;
    const size = Math.max(12, pitch * 1.3);
    Object.assign(cursor.style, { left: `${x[cell]}px`, top: `${y[cell]}px`, width: `${size}px`, height: `${size}px` });
    const { left, top } = sheet.getBoundingClientRect();
    showTooltip(left + x[cell], top + y[cell], card(scene.fleet.describe(cell)));
  }

  function arrange() {
    const { clientWidth: width, clientHeight: height } = node;
    if (!scene || !width || !height) return;
    scene.layout = layOut(scene.fleet, scene.groups, width, height, scene.byHost, scene.zoom);
    sheet.style.height = `${Math.floor(scene.layout.height)}px`;
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    draw();
    node.dataset.cells = scene.fleet.size;
  }

  function draw() {
    if (scene?.layout) paint(canvas, scene, node.clientWidth, node.clientHeight, node.scrollTop);
  }

  const resizing = new ResizeObserver(() => {
    if (canvas.offsetWidth !== node.clientWidth || canvas.offsetHeight !== node.clientHeight) arrange();
  });
  resizing.observe(node);
  page.signal.addEventListener("abort", () => (resizing.disconnect(), hideTooltip()));
  return {
    node,
    visit,
    show(next) {
      const before = pointed === null ? null : scene.fleet.describe(pointed);
      const middle = (node.scrollTop + node.clientHeight / 2) / node.scrollHeight;
      const isRezoomed = scene && scene.zoom !== next.zoom;
      scene = next;
      arrange();
      if (isRezoomed) node.scrollTop = middle * node.scrollHeight - node.clientHeight / 2;
      point(before && scene.layout ? scene.fleet.find(before) : null);
    },
  };
}
