// Where each cell goes: a block of honeycomb for each group, on shelves, as large as the room allows.

export const LABEL_HEIGHT = 20;
export const LEAST_RADIUS = 4; // of a GPU in trouble
const ROW = Math.sqrt(3) / 2; // between rows, in pitches

const PITCHES = [1.5, 40]; // pixels from one cell to the next
const LABEL_WIDTH = 96;
const MARGIN = 6;
const ASPECTS = [0.25, 0.5, 1, 2, 4, 8, 16]; // columns to rows

/** {pitch, labelled, height, blocks, x, y}. A block is {group, slots, columns, left, top, width, height}, where `slots`
 *  are its cells in order; x and y are the cells' centres. With `byHost`, a host starts a row or a whole part of one, so
 *  that the GPUs of one index, and so of one rail, stand in a column. */
export function layOut(fleet, groups, width, height, byHost, zoom) {
  const units = groups.map((group) => (byHost ? usualHost(fleet, group.cells) : 1));
  const slots = groups.map((group, at) => (byHost ? wholeHostsFirst(fleet, group.cells, units[at]) : group.cells));
  const sections = groups.map((group, at) => !byHost && at > 0 && group.section !== groups[at - 1].section);
  const fit = (labelled, breaks) =>
    ASPECTS.map((aspect) => largest({ slots, units, aspect, labelled, breaks, width: width - 2 * MARGIN }, height * zoom ** 2 - 2 * MARGIN)).reduce(
      (best, plan) => (score(plan) > score(best) ? plan : best),
    );
  const worthIt = (nicer, plainer, share) => (nicer.fits && (nicer.pitch >= 14 || nicer.pitch >= share * plainer.pitch) ? nicer : plainer);
  let plan = worthIt(fit(true, null), fit(false, null), 0.45);
  if (sections.includes(true)) plan = worthIt(fit(plan.labelled, sections), plan, 0.75);

  const blocks = [];
  const used = shelve(plan, plan.pitch, (at, block) => blocks.push({ group: groups[at], slots: slots[at], ...block }));
  if (plan.labelled) lineUp(blocks, plan.width);
  const right = blocks.reduce((most, block) => Math.max(most, block.left + block.width), 0);
  const [x, y] = [new Float32Array(fleet.size), new Float32Array(fleet.size)];
  for (const block of blocks) {
    block.left += (width - right) / 2;
    block.top += Math.max(MARGIN, (height - used) / 2);
    block.slots.forEach((cell, slot) => {
      const row = Math.floor(slot / block.columns);
      x[cell] = block.left + ((slot % block.columns) + 0.5 + (row % 2) / 2) * plan.pitch;
      y[cell] = block.top + (plan.labelled ? LABEL_HEIGHT : 0) + (row * ROW + 0.58) * plan.pitch;
    });
  }
  return { pitch: plan.pitch, labelled: plan.labelled, height: Math.max(height, used + 2 * MARGIN), blocks, x, y };
}

/** The cell under a point, or null. In a dense map, one that `standsOut` is drawn larger, and so is hit from further. */
export function cellAt({ blocks, pitch, ...centres }, x, y, standsOut) {
  const isNear = (point, start, size) => point >= start - LEAST_RADIUS && point <= start + size + LEAST_RADIUS;
  const cells = blocks.filter((block) => isNear(x, block.left, block.width) && isNear(y, block.top, block.height)).flatMap((block) => block.slots);
  const distance = (cell) => Math.hypot(centres.x[cell] - x, centres.y[cell] - y);
  return nearest(cells.filter(standsOut), distance, LEAST_RADIUS) ?? nearest(cells, distance, 0.6 * pitch);
}

/** The next cell from `cell` in the direction (dx, dy), or null at the edge. */
export function neighbour({ x, y, pitch }, cell, dx, dy) {
  return nearest(x.keys(), (other) => {
    const [across, down] = [x[other] - x[cell], y[other] - y[cell]];
    const [ahead, aside] = [across * dx + down * dy, Math.abs(across * dy + down * dx)];
    if (ahead < 0.6 * pitch) return Infinity;
    // Rows are offset by half a cell in turn, and the order of cells tells which of two is in the same column.
    return dx ? ahead + 50 * aside : ahead + aside + 0.01 * (Math.abs(other - cell) % 2);
  });
}

function nearest(cells, distance, within = Infinity) {
  let found = null;
  for (const cell of cells) {
    const its = distance(cell);
    if (its < within) [found, within] = [cell, its];
  }
  return found;
}

/** How many cells a group's hosts have, going by three of them. One split by MIG has more, so the fewest counts. */
function usualHost(fleet, cells) {
  return Math.min(...[0, cells.length >> 1, cells.length - 1].map((at) => fleet.hosts.cells[fleet.hostOf[cells[at]]]));
}

/** A host that MIG gives an odd number of cells would push those after it out of their columns. */
function wholeHostsFirst(fleet, cells, unit) {
  const { true: whole = [], false: odd = [] } = Object.groupBy(cells, (cell) => fleet.hosts.cells[fleet.hostOf[cell]] % unit === 0);
  return whole.concat(odd);
}

/** Puts the blocks of all shelves in the same columns, if there is room for that. */
function lineUp(blocks, width) {
  const shelves = [...Map.groupBy(blocks, (block) => block.top).values()];
  const lefts = [0];
  const step = (shelf, at) => (shelf[at + 1] ? shelf[at + 1].left - shelf[at].left : 0);
  for (let at = 0; shelves.some((shelf) => shelf[at + 1]); at++) lefts.push(lefts[at] + Math.max(...shelves.map((shelf) => step(shelf, at))));
  if (shelves.some((shelf) => lefts[shelf.length - 1] + shelf.at(-1).width > width)) return;
  for (const shelf of shelves) shelf.forEach((block, at) => (block.left = lefts[at]));
}

/** Among plans with cells of about one size, blocks that are a little wider than tall look best. */
const score = (plan) => (plan.fits ? plan.pitch * (1 - 0.12 * Math.abs(Math.log2(plan.aspect / 2))) : -plan.height);

function largest(plan, height) {
  let [low, high] = PITCHES;
  const least = shelve(plan, low);
  while (least <= height && high - low > 0.02 * low) {
    const pitch = (low + high) / 2;
    if (shelve(plan, pitch) <= height) low = pitch;
    else high = pitch;
  }
  return { ...plan, pitch: low, height: least, fits: least <= height };
}

/** The height that the blocks take. */
function shelve({ slots, units, aspect, labelled, breaks, width }, pitch, place) {
  const gap = labelled ? Math.min(28, 6 + pitch * 0.6) : Math.max(1.5, pitch / 2);
  const room = Math.max(1, Math.floor(width / pitch - 0.5));
  let [left, top, bottom] = [0, 0, 0];
  for (let at = 0; at < slots.length; at++) {
    const [count, unit] = [slots[at].length, units[at]];
    const step = count > unit && room >= unit ? unit : 1;
    const wanted = Math.max(1, Math.round(Math.sqrt(count * aspect) / step)) * step;
    const rows = Math.ceil(count / Math.min(wanted, room - (room % step)));
    const columns = Math.min(count, Math.ceil(count / rows / step) * step); // so that the last row is as full as it can be
    const blockWidth = Math.max((columns + (count > columns ? 0.5 : 0)) * pitch, labelled ? LABEL_WIDTH : 0);
    const blockHeight = ((Math.ceil(count / columns) - 1) * ROW + 1.16) * pitch + (labelled ? LABEL_HEIGHT : 0);
    if (breaks && left && left + blockWidth > width && !breaks[at]) return Infinity; // A stripe's rails share one shelf.
    if (left && (left + blockWidth > width || breaks?.[at])) [left, top] = [0, bottom + gap * (labelled ? 0.75 : 1)];
    place?.(at, { columns, left, top, width: blockWidth, height: blockHeight });
    left += blockWidth + gap;
    bottom = Math.max(bottom, top + blockHeight);
  }
  return bottom;
}
