// What belongs to the viewer rather than the view, and so stays out of the address: the theme and the time zone.

const dark = matchMedia("(prefers-color-scheme: dark)");
const chosen = {};
try {
  Object.assign(chosen, JSON.parse(localStorage.getItem("racksense.v1")));
} catch {
  // Storage is switched off or spoilt, and the defaults do.
}

/** Sends "change". */
export const preferences = new EventTarget();

export const theme = () => chosen.theme ?? (dark.matches ? "dark" : "light");
export const inUtc = () => chosen.utc ?? false;

export function prefer(changes) {
  Object.assign(chosen, changes);
  try {
    localStorage.setItem("racksense.v1", JSON.stringify(chosen));
  } catch {
    // It then holds until the tab closes.
  }
  apply();
}

/** The value of one of theme.css's colours, for a canvas or a chart: colour("critical"). */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function apply() {
  document.documentElement.dataset.theme = theme();
  preferences.dispatchEvent(new Event("change"));
}

dark.addEventListener("change", apply);
apply();
