// Real paths, without reloading. The route table is the navigation that the server wrote from console/pages.py.

import { currentRun, get, withQuery } from "./api.js";
import { el } from "./dom.js";
import { Page } from "./page.js";
import { failure } from "./states.js";

const RETRY_MS = 5000;

const main = document.querySelector("main");
const routes = [...document.querySelectorAll("nav a[data-module]")];
const routeOf = (path) => routes.find((link) => link.pathname === `/${path.split("/")[1]}`);
let page, shown;

export function navigate(address) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  if (arrive()) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
}

/** Builds the page afresh. */
export async function mount() {
  page?.leave();
  shown = place();
  const route = routeOf(location.pathname);
  for (const link of routes) {
    link.ariaCurrent = link === route ? "page" : null;
    link.href = withQuery(link.pathname, { run: currentRun() });
  }
  const root = el(`.page.page-${route.dataset.module}`);
  const mounting = (page = new Page(root, location.pathname.split("/").slice(2).filter(Boolean).map(decode)));
  page.title(route.textContent);
  main.replaceChildren(root);
  try {
    const module = await import(`../pages/${route.dataset.module}.js`);
    if (!mounting.signal.aborted) await module.default(mounting);
  } catch (error) {
    if (mounting.signal.aborted) return;
    const outage = await whyAway();
    root.replaceChildren(failure(outage ?? error, false, () => location.reload()));
    if (outage) reloadOnceBack(mounting.signal);
    else if (error.status === undefined) reportError(error);
  }
}

const whyAway = () => get("/whoami", { run: null }).then(() => null, (error) => error);

/** A browser never asks again for a script that it has failed to fetch. */
async function reloadOnceBack(signal) {
  do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  while (!signal.aborted && (await whyAway()));
  if (!signal.aborted) location.reload();
}

const place = () => `${location.pathname} ${currentRun()}`;

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Whether it is another page. */
function arrive() {
  const isAnother = place() !== shown;
  if (isAnother) mount();
  else page.addressChanged();
  return isAnother;
}

addEventListener("popstate", arrive);
addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href]");
  const isPlain = !event.button && !event.ctrlKey && !event.metaKey && !event.shiftKey && !event.altKey;
  if (!link || !isPlain || event.defaultPrevented || link.hasAttribute("target") || link.hasAttribute("download")) return;
  const url = new URL(link.getAttribute("href"), location);
  if (url.origin !== location.origin || url.hash || !routeOf(url.pathname)) return;
  event.preventDefault();
  navigate(url.pathname + url.search);
});
