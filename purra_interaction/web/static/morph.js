// Changes the page to match a newer one from the server, and keeps what belongs to the person:
// focus, selection, what is unfolded, and what has been ticked or typed.
//
// An update of a run leaves out what has not changed. These attributes say so:
//   data-partial  Only the children that changed are here. New ones go at the end.
//   data-count    With data-partial, how many children there now are.
//   data-gone     This child of a partial element is no longer shown.
//   data-same     Nothing in this element has changed.
//   data-lazy     The content is fetched when it is unfolded. The value changes when it does.

import { Idiomorph } from "./idiomorph.js";

// A click that is already on its way must not approve something other than what was read.
const DECISION_FORM = ".request form, form:has([name^=seen])";
const TEXT_CONTROL = "textarea, input:not([type=radio], [type=checkbox], [type=hidden])";

export const begun = new Set(); // the requests whose forms hold input that is not stored

const idOf = (element) => element.getAttribute("id"); // a form's `id` may be one of its controls

function mergeChildren(old, fresh) {
  for (const child of [...fresh.children]) {
    const match = document.getElementById(child.id);
    if (child.matches("[data-gone]")) match?.remove();
    else if (match) morph(match, child);
    else old.append(child);
  }
  for (const extra of [...old.children].slice(fresh.dataset.count ?? Infinity)) extra.remove();
}

// Setting the whole text would clear a selection in it.
function editText(old, text) {
  if (old.data === text) return;
  let same = 0;
  while (same < text.length && old.data[same] === text[same]) same += 1;
  old.replaceData(same, old.length - same, text.slice(same));
}

// Returns false if it has dealt with the node, and so Idiomorph must leave it alone.
function beforeNodeMorphed(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) editText(old, fresh.data);
  else if (old.nodeType !== Node.ELEMENT_NODE) return true;
  else if (fresh.matches("[data-partial]")) mergeChildren(old, fresh);
  else if (fresh.matches("[data-lazy]")) old.dataset.lazy = fresh.dataset.lazy;
  else if (old.matches(DECISION_FORM)) {
    const outdated = old.querySelector("[data-outdated]");
    if (outdated && old.elements.seen?.value !== fresh.elements.seen?.value) outdated.hidden = false;
  } else return !fresh.matches("[data-same]");
  return false;
}

function beforeAttributeUpdated(name, element) {
  if (name === "open") return false;
  const isControl = element.matches("textarea, option, input:not([type=hidden])");
  return !(isControl && ["value", "checked", "selected"].includes(name));
}

export function morph(old, fresh) {
  const beforeNodeRemoved = (node) => !node.matches?.("[data-notice]");
  const callbacks = { beforeNodeMorphed, beforeAttributeUpdated, beforeNodeRemoved };
  Idiomorph.morph(old, fresh, { callbacks });
}

// A form that the server no longer shows stays if it holds typing, but cannot be sent.
function keepTyping(page) {
  for (const request of begun) {
    const fresh = page.getElementById(request.id);
    for (const form of fresh ? request.querySelectorAll("form") : []) {
      const typed = [...form.querySelectorAll(TEXT_CONTROL)].some((control) => control.value);
      if (!typed || page.getElementById(idOf(form))) continue;
      form.classList.add("stale");
      for (const button of form.querySelectorAll("button")) button.disabled = true;
      fresh.append(form.cloneNode(true));
    }
  }
}

// `submitted` is the form that this page answers, if any. It is shown as the server returned it.
export function update(main, page, submitted) {
  if (submitted) {
    for (const notice of main.querySelectorAll("[data-notice]")) notice.remove();
    const returned = page.getElementById(idOf(submitted));
    if (returned) submitted.replaceWith(returned.cloneNode(true));
  }
  keepTyping(page);
  document.title = page.title;
  morph(main, page.getElementById("main"));
  for (const gone of main.querySelectorAll("[data-gone]")) gone.remove(); // inside a new step
}
