// Draws the part of the honeycomb that is in view.

import { quantity, words } from "../../shell/format.js";
import { STATUSES } from "../../shell/marks.js";
import { colour } from "../../shell/preferences.js";
import { TROUBLE } from "./fleet.js";
import { LABEL_HEIGHT, LEAST_RADIUS } from "./layout.js";

const HEXAGONS_FROM = 5; // pixels of pitch; below it, squares
const STRIPS_BELOW = 2.5; // Squares this small can't be told apart, and one strip is much quicker than its many.
const GLYPHS_FROM = 9;
const CORNERS = [0, 1, 2, 3, 4, 5].map((corner) => [Math.sin((corner * Math.PI) / 3), Math.cos((corner * Math.PI) / 3)]);

/** The same shapes as the marks in theme.css, as corners around (0, 0). */
const GLYPHS = {
  critical: [0, -1.2, 1.2, 0, 0, 1.2, -1.2, 0],
  warning: [0, -1.1, 1.1, 0.8, -1.1, 0.8],
  agent_missing: [-1, -0.6, -0.6, -1, 0, -0.4, 0.6, -1, 1, -0.6, 0.4, 0, 1, 0.6, 0.6, 1, 0, 0.4, -0.6, 1, -1, 0.6, -0.4, 0],
  lost: [-1, 0.44, 0.44, -1, 1, -0.44, -0.44, 1],
  capped: [-0.9, -0.6, 0.9, -0.6, 0, 0.9],
  pending: [-0.75, -0.75, 0.75, -0.75, 0.75, 0.75, -0.75, 0.75],
  idle: [-0.8, -0.22, 0.8, -0.22, 0.8, 0.22, -0.8, 0.22],
};

/** `scene` is {fleet, layout, scale, unit, picked}; without a scale, cells have their statuses' colours. */
export function paint(canvas, { fleet, layout, scale, unit, picked }, width, height, scrolled) {
  const { pitch, x, y } = layout;
  [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(0, -scrolled);
  const ink = Object.fromEntries([...Object.keys(STATUSES), "surface", "border", "text", "muted"].map((name) => [name, colour(name)]));
  const blocks = layout.blocks.filter((block) => block.top < scrolled + height && block.top + block.height > scrolled);
  const radius = (pitch / Math.sqrt(3)) * (pitch < 12 ? 0.88 : 0.92);
  const fillOf = (cell) => (!scale ? ink[fleet.tone(cell)] : fleet.value(cell) === null ? ink.border : scale.shadeOf(fleet.value(cell)));
  const isWhole = (cell) => fleet.cells.instance[cell] === null;
  const adjoin = (cell, next) => y[next] === y[cell] && Math.abs(x[next] - x[cell] - pitch) < 0.01 && isWhole(cell) && isWhole(next);

  function fill(cells, colourOf, size) {
    for (const [style, its] of Map.groupBy(cells, colourOf)) {
      pen.fillStyle = style;
      for (let at = 0; at < its.length; at++) {
        const cell = its[at];
        const reach = size * (isWhole(cell) ? 1 : 0.72);
        if (pitch < HEXAGONS_FROM && size <= radius) {
          while (pitch < STRIPS_BELOW && at + 1 < its.length && adjoin(its[at], its[at + 1])) at++;
          pen.fillRect(x[cell] - reach, y[cell] - reach * 0.85, x[its[at]] - x[cell] + 2 * reach, 1.7 * reach);
        } else {
          pen.beginPath();
          for (const [across, down] of CORNERS) pen.lineTo(x[cell] + across * reach, y[cell] + down * reach);
          pen.fill();
        }
      }
    }
  }

  function glyph(cell, size, style) {
    const corners = GLYPHS[fleet.tone(cell)];
    pen.fillStyle = style;
    pen.beginPath();
    for (let at = 0; at < corners.length; at += 2) pen.lineTo(x[cell] + corners[at] * size, y[cell] + corners[at + 1] * size);
    pen.fill();
  }

  function draw(cells) {
    const touched = cells.filter(fleet.incident);
    const severityOf = (cell) => ink[fleet.incident(cell).severity];
    fill(cells, fillOf, radius);
    if (pitch < GLYPHS_FROM) {
      fill(touched, severityOf, Math.max(radius, 2));
      // Among a hundred thousand, one bad GPU must still be seen.
      for (const tone of scale ? [] : TROUBLE.toReversed()) {
        for (const cell of cells) if (fleet.tone(cell) === tone) glyph(cell, LEAST_RADIUS, ink[tone]);
      }
      return;
    }
    // A frame says it once for a whole group, and rings would drown a heat map's colours.
    const ringed = scale ? [] : touched.filter((cell) => !framed.has(cell) && !TROUBLE.includes(fleet.tone(cell)));
    fill(ringed, severityOf, radius);
    fill(ringed, () => ink.surface, radius * 0.85);
    fill(ringed, fillOf, radius * 0.74);
    for (const cell of cells) {
      const tone = fleet.tone(cell);
      if (!GLYPHS[tone] || (scale && !TROUBLE.includes(tone))) continue;
      const size = radius * (isWhole(cell) ? 0.36 : 0.27);
      glyph(cell, size, scale && fleet.value(cell) === null ? ink[tone] : ink.surface);
    }
  }

  const inView = [];
  const framed = new Set(blocks.flatMap(({ group }) => (group.incident ? group.cells.filter((cell) => fleet.incident(cell) === group.incident) : [])));
  const flagOf = ({ group }) => group.incident?.severity ?? (group.shortfall ? "warning" : null);
  for (const block of blocks.filter(flagOf)) frame(pen, block, ink[flagOf(block)], layout.labelled ? Math.min(7, 2 + pitch / 6) : 1.5);
  for (const block of blocks) {
    for (const cell of block.slots) if (y[cell] > scrolled - pitch && y[cell] < scrolled + height + pitch) inView.push(cell);
  }
  if (picked) {
    pen.globalAlpha = 0.16;
    draw(inView.filter((cell) => fleet.tone(cell) !== picked));
    pen.globalAlpha = 1;
  }
  draw(picked ? inView.filter((cell) => fleet.tone(cell) === picked) : inView);
  const family = getComputedStyle(canvas).fontFamily;
  if (layout.labelled) for (const block of blocks) label(pen, block, ink, family, unit, flagOf(block));
}

function frame(pen, { left, top, width, height }, style, margin) {
  [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [style, `${style}1c`, 1.25];
  pen.beginPath();
  pen.roundRect(left - margin, top - margin / 2, width + 2 * margin, height + 1.5 * margin, margin);
  pen.fill();
  pen.stroke();
}

function label(pen, { group, left, top, width }, ink, family, unit, flag) {
  const line = top + LABEL_HEIGHT - 7;
  pen.font = `600 11px ${family}`;
  let name = group.name.slice(0, 200);
  while (name.length > 1 && pen.measureText(name).width > width) name = `${name.slice(0, -2)}…`;
  pen.fillStyle = flag ? ink.text : ink.muted;
  pen.fillText(name, left, line);
  let taken = pen.measureText(name).width + 8;
  pen.font = `11px ${family}`;
  if (group.caption && taken + pen.measureText(group.caption).width < width / 2) {
    pen.fillText(group.caption, left + taken, line);
    taken += pen.measureText(group.caption).width + 8;
  }
  const remarks = [group.incident && words(group.incident.cause), unit && group.mean !== null && quantity(group.mean, unit)];
  const remark = remarks.find((text) => text && pen.measureText(text).width <= width - taken);
  if (remark) pen.fillText(remark, left + width - pen.measureText(remark).width, line);
}
