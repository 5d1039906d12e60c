// Keeps a page up to date, and sends its forms without leaving it. Every page works without this.
//
// The server renders everything. A list is fetched again whole. A run's page has a `data-seq`, and
// asks only for what has changed since.

import { begun, update } from "./morph.js";
import { keepingPlace, parse, rememberPlace } from "./reading.js";

const main = document.getElementById("main");
const trouble = document.getElementById("trouble");
const PAUSE = 2000; // ms between looks at a page that cannot wait for a change
const RUN_PAUSE = 250; // ms between updates of a run, at least
const BYTES_PER_MS = 8; // a large update of a run is followed by a longer pause
const AGES_PAUSE = 10_000; // ms after which a run's ages are fetched, even if nothing has happened
const DOUBLE_CLICK = 600; // ms within which a second click may follow
let sending = false;
let sent = 0; // a look that began before the latest form was sent is out of date
let pressedAt = -Infinity;
let warning = ""; // that a form was not stored. It stays until it is dismissed, or another is sent

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const pathOf = (url) => new URL(url, location).pathname;
const isSignedIn = (page) => page.querySelector("body > header nav");
const problemOf = (page) => page.getElementById("problem")?.textContent;

function isThisPage(page) {
  const live = page.getElementById("main")?.dataset.live;
  return live && pathOf(live) === pathOf(main.dataset.live);
}

// Says why the page is not up to date, unless a warning is showing.
function report(message) {
  if (warning) return;
  trouble.textContent = message;
  trouble.hidden = !message;
}

function warn(message) {
  warning = "";
  report(message);
  warning = message;
  if (!message) return;
  const dismiss = Object.assign(document.createElement("button"), { textContent: "Dismiss" });
  dismiss.addEventListener("click", () => warn(""));
  trouble.append(" ", dismiss);
}

// No row of a list may move between the two clicks of a double click.
async function clicksEnded() {
  while (!main.dataset.seq && performance.now() - pressedAt < DOUBLE_CLICK) await sleep(50);
}

// Fetches and shows one update, and returns how long to pause before the next.
async function look(wait) {
  const { live, seq } = main.dataset;
  const url = new URL(live, location);
  if (seq) url.searchParams.set(wait ? "seen" : "since", seq);
  const before = sent;
  const response = await fetch(url);
  const html = await response.text();
  await clicksEnded();
  if (response.status === 204 || before !== sent) return RUN_PAUSE;
  const page = parse(html);
  if (!isThisPage(page)) {
    report(problemOf(page) ?? "This page cannot be updated. Sign in again, in another tab.");
    return PAUSE;
  }
  keepingPlace(() => update(main, page));
  report("");
  return seq ? Math.min(Math.max(RUN_PAUSE, html.length / BYTES_PER_MS), AGES_PAUSE) : PAUSE;
}

async function follow() {
  let pause = main.dataset.seq ? RUN_PAUSE : PAUSE;
  for (let agesAt = performance.now(); ; ) {
    await sleep(pause);
    if (document.hidden || sending || !main.dataset.live) continue;
    const wait = performance.now() - agesAt < AGES_PAUSE;
    if (!wait) agesAt = performance.now();
    try {
      pause = await look(wait);
    } catch {
      report("The server cannot be reached. This page will catch up when it can.");
      [pause, agesAt] = [PAUSE, -Infinity];
    }
  }
}

// The request that a redirect leads to. `fetch` hides the fragment that names it.
const nextRequest = (page, url) =>
  page.getElementById(new URL(url).searchParams.get("next")) ??
  page.querySelector(".request.waits:has(form)");

function showAnswer(response, page, form) {
  const request = form.closest(".request");
  const problem = problemOf(page);
  if (response.status >= 500) {
    return warn(`This may not be stored. ${problem ?? ""} Sending it again is harmless.`);
  }
  if (response.status === 401 || !(problem || isSignedIn(page))) {
    return warn("This was not stored: you are signed out. Sign in, in another tab, and resend it.");
  }
  if (problem) return warn(`This was not stored. ${problem}`);
  warn("");
  if (response.ok) {
    begun.delete(request);
    form.reset();
  }
  if (response.redirected && !isThisPage(page)) {
    const next = page.querySelector("[data-seq]") && nextRequest(page, response.url);
    return location.assign(response.url + (next ? `#${next.id}` : ""));
  }
  const staysHere = isThisPage(page);
  keepingPlace(() => update(main, page, form));
  if (!staysHere) return scrollTo(0, 0);
  const { search, searchParams } = new URL(response.url);
  if (response.redirected && search !== location.search) history.replaceState(null, "", response.url);
  const fault = (request ?? main).querySelector("[aria-invalid], [data-notice]");
  const goesOn = response.redirected && request && searchParams.has("decided");
  const next = goesOn && nextRequest(document, response.url);
  if (fault || next) (fault || next).focus();
  else (request ?? document.getElementById("heading"))?.focus({ preventScroll: true });
}

async function send(event) {
  const { target: form, submitter } = event;
  const setting = (name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
  if (setting("method") !== "post" || !main.dataset.live) return;
  event.preventDefault();
  if (sending) return;
  sending = true;
  sent += 1;
  form.ariaBusy = "true";
  try {
    const body = new URLSearchParams(new FormData(form, submitter));
    const response = await fetch(setting("action") ?? "", { method: "POST", body });
    const page = parse(await response.text());
    await clicksEnded();
    showAnswer(response, page, form);
  } catch {
    warn("The server did not answer, so this may not be stored. Sending it again is harmless.");
  } finally {
    sending = false;
    form.ariaBusy = null;
  }
}

// By the second click of a double click, another button may be under the pointer.
main.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});
main.addEventListener("pointerdown", () => (pressedAt = performance.now()));
main.addEventListener("input", ({ target }) => {
  const radio = target.closest(".other")?.querySelector("[type=radio]");
  if (radio) radio.checked = true;
  if (target.closest(".request")) begun.add(target.closest(".request"));
});

if (main.dataset.live) {
  main.addEventListener("submit", send);
  // Input is not restored after a reload, since an edit that came back could be approved unawares.
  addEventListener("beforeunload", (event) => {
    const waiting = [...main.querySelectorAll(".request.waits")];
    if (waiting.some((request) => begun.has(request))) event.preventDefault();
  });
  if (main.dataset.seq) rememberPlace();
  follow();
}
