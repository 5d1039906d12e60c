// Keeps the reader's place in a run, and fetches what is folded away when it is opened.

import { morph } from "./morph.js";

const root = document.documentElement;
const loaded = new WeakMap(); // for each folded part, the version that it shows or is fetching

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

async function load(part) {
  const version = part.dataset.lazy;
  if (loaded.get(part) === version) return;
  loaded.set(part, version);
  try {
    const response = await fetch(part.querySelector(":scope > a").href);
    const content = parse(await response.text()).querySelector("[data-content]");
    if (loaded.get(part) !== version) return;
    const shown = part.querySelector("[data-content]");
    if (!content) loaded.delete(part);
    else if (shown) morph(shown, content);
    else part.append(content);
  } catch {
    loaded.delete(part); // its link still shows, and the next update tries again
  }
}

export function loadUnfolded() {
  return Promise.all([...document.querySelectorAll("[open] > [data-lazy]")].map(load));
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Whether the person is at the end of a run, and busy with nothing that scrolling would take away.
function isFollowing() {
  return (
    document.getElementById("latest") &&
    scrollY > 0 &&
    root.scrollHeight - scrollY - innerHeight < 40 &&
    getSelection().isCollapsed &&
    !document.activeElement.closest(".request form") &&
    ![...document.querySelectorAll("#timeline details[open]")].some(isInView)
  );
}

// The step that the person is at: the one that they are typing in, or else the first in view.
function anchor() {
  const request = document.activeElement.closest(".request");
  if (request && isInView(request)) return request;
  const parts = document.querySelectorAll("#timeline :is(.call, .markdown > *, .request, .note)");
  return [...parts].find((part) => part.getBoundingClientRect().top >= 0);
}

// Not every browser makes up for a change above what is in view, so this does.
export function keepingPlace(change) {
  const following = isFollowing();
  const held = scrollY > 0 && anchor();
  const top = held && held.getBoundingClientRect().top;
  change();
  if (following) scrollTo(0, root.scrollHeight);
  else if (held && held.isConnected) scrollBy(0, held.getBoundingClientRect().top - top);
  loadUnfolded();
}

// A browser restores the scroll position after Back, but not what was unfolded above it.
export async function rememberPlace() {
  const key = `place ${location.pathname}`;
  document.addEventListener("toggle", loadUnfolded, true);
  addEventListener("pagehide", () => {
    const open = [...document.querySelectorAll("details[id][open]:not(form *)")];
    sessionStorage.setItem(key, JSON.stringify({ open: open.map(({ id }) => id), top: scrollY }));
  });
  const [{ type }] = performance.getEntriesByType("navigation");
  const place = type !== "navigate" && JSON.parse(sessionStorage.getItem(key));
  if (!place) return;
  for (const id of place.open) document.getElementById(id)?.setAttribute("open", "");
  await loadUnfolded();
  scrollTo(0, place.top);
}
