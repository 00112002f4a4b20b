// Filters whose state is in the address.

import { withQuery } from "../../shell/api.js";
import { el, keep, render } from "../../shell/dom.js";
import { byName } from "../../shell/format.js";

/** This view's address with some parameters changed. */
export const viewWith = (changes) => withQuery(location.pathname, { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes });

/** A box for the parameter `find`. */
export function findBox(page, placeholder) {
  const input = el("input", {
    ...{ type: "search", placeholder, "aria-label": placeholder, maxlength: 200, spellcheck: "false" },
    oninput: () => page.set({ find: input.value }, { replace: true }),
  });
  page.follow(() => input.value === page.query("find", "") || (input.value = page.query("find", "")), ["find"]);
  return keep(input);
}

export function isFound(page, ...texts) {
  const wanted = page.query("find", "").trim().toLowerCase();
  return texts.some((text) => text?.toLowerCase().includes(wanted));
}

/** A list for the parameter `cluster`, which shows only once `offer` has been given several. */
export function clusterPicker(page) {
  const node = keep(el("label.field", { hidden: true }));
  function offer(clusters) {
    const chosen = page.query("cluster");
    const names = [...new Set([...clusters, chosen].filter(Boolean))].sort(byName);
    const option = (value, text) => el("option", { value, selected: value === (chosen ?? "") }, text);
    node.hidden = names.length < 2 && !chosen;
    render(
      node,
      el("span", "Cluster"),
      el("select", { onchange: (event) => page.set({ cluster: event.target.value }) }, option("", "All"), names.map((name) => option(name, name))),
    );
  }
  return { node, offer, has: (cluster) => [null, cluster].includes(page.query("cluster")) };
}
