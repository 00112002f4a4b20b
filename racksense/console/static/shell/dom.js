// Building and updating the page. A string is only ever text here: nothing in the console parses HTML.

const SVG = "http://www.w3.org/2000/svg";
const handlers = new WeakMap();
const kept = new WeakSet();

/** el("a.button.primary", {href, onclick}, "text", node, [more]). The attributes may be left out.
 *  `style` is an object. A null, undefined or false attribute or child is skipped. */
export const el = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) => build((name) => document.createElementNS(SVG, name), tag, rest);

/** Marks a node that its maker holds on to, such as a chart or an input. `render` moves it but leaves it alone. */
export function keep(node) {
  kept.add(node);
  return node;
}

/** Makes `parent` show `children` by changing only what differs, so that focus, scroll, selection and typed text
 *  survive a refresh. Siblings that come and go should each have a `data-key`. */
export function render(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes].filter((node) => !kept.has(node)).reverse(), identity);
  const nodes = nodesOf(children).map((node) => {
    const old = kept.has(node) ? null : spare.get(identity(node))?.pop();
    return old ? update(old, node) : node;
  });
  const staying = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
const isPresent = (value) => value !== null && value !== undefined && value !== false;

function nodesOf(children) {
  const present = children.flat(Infinity).filter(isPresent);
  return present.map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const node = create(name || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const listening = {};
  for (const [key, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (key.startsWith("on")) listening[key] = value;
    else if (key === "class") classes.push(value);
    else if (key === "style") for (const each of Object.entries(value)) node.style.setProperty(...each);
    else node.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) node.setAttribute("class", classes.join(" "));
  listen(node, listening);
  for (const child of nodesOf(rest)) node.append(child);
  return node;
}

function listen(node, listening) {
  for (const key of Object.keys(handlers.get(node) ?? {})) node[key] = null;
  handlers.set(node, listening);
  // A handler that happened to return false would cancel its event.
  for (const [key, handle] of Object.entries(listening)) node[key] = (event) => void handle(event);
}

function update(old, node) {
  if (old === node) return old;
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    const isUsers = name === "open" && old.matches("details, dialog");
    if (!node.hasAttribute(name) && !isUsers) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  listen(old, handlers.get(node) ?? {});
  const choice = node.nodeName === "SELECT" ? node.value : null;
  render(old, [...node.childNodes]);
  if (choice !== null && old !== document.activeElement) old.value = choice;
  return old;
}
