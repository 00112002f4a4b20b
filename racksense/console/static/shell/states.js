// What stands where there is nothing to show. The loading state is in theme.css's [data-state].

import { el, keep } from "./dom.js";

export const empty = (title, ...hint) => el(".state", el("strong", title), hint.length > 0 && el("span", hint));

export function failure(error, isStale, retry) {
  const title = isStale ? "Not up to date" : error.status === 404 ? "Not found" : "This could not be loaded";
  return keep(
    el(
      ".failure",
      { role: "alert", "data-message": error.message },
      el("strong", title),
      el("span", `${error.message[0].toUpperCase()}${error.message.slice(1)}.`),
      el("button", { type: "button", onclick: retry }, "Try again"),
    ),
  );
}
