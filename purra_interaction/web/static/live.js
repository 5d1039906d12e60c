// Keeps a page up to date, and sends its forms without leaving it. Every page works without this.
//
// The server renders everything. This fetches the page again and changes only what differs, so
// focus, selection, what is unfolded and what has been typed all stay as they are.

const main = document.getElementById("main");
const trouble = document.getElementById("trouble");
const PAUSE = 2000; // ms between looks at a page that cannot wait for a change
const QUIET_LOOKS = 5; // after so many, the page is fetched anyway: its ages have moved on
const begun = new Set(); // the requests whose forms the person has started on
let sending = false;
let sent = 0; // a look that began before the latest form was sent is out of date

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function report(message) {
  trouble.textContent = message;
  trouble.hidden = !message;
}

function holdsTyping(form) {
  const controls = form.querySelectorAll("textarea, input:not([type=radio], [type=checkbox])");
  return [...controls].some((control) => control.value !== control.defaultValue);
}

// Whether to keep a node that the server no longer shows.
function outlives(node, submitted) {
  if (node.matches?.("[data-notice]")) return !submitted;
  if (!node.matches?.(".request > form") || !holdsTyping(node)) return false;
  node.classList.add("stale");
  for (const button of node.querySelectorAll("button")) button.disabled = true;
  return true;
}

function morph(old, fresh, submitted) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.tagName === "FORM") {
    if (old === submitted) old.replaceWith(fresh);
    // Edited arguments are not swapped in: a click already on its way would approve them unread.
    else if (old.elements.seen?.value !== fresh.elements.seen?.value) {
      old.querySelector("[data-outdated]").hidden = false;
    }
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // Nodes that stay are never moved, since moving one takes the focus from it.
  const byId = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  const dropUntil = (end) => {
    while (next && next !== end) {
      const node = next;
      next = node.nextSibling;
      if (!outlives(node, submitted)) node.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const alike = !next?.id && next?.nodeName === child.nodeName;
    const match = child.id ? byId.get(child.id) : alike && next;
    if (match?.isConnected) {
      dropUntil(match);
      next = match.nextSibling;
      morph(match, child, submitted);
    } else old.insertBefore(child, next);
  }
  dropUntil(null);
}

// Shows the page in a response. If it is some other page, such as an error, reports that instead.
function show(html, submitted) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const fresh = page.getElementById("main");
  if (!fresh?.dataset.live) {
    const problem = page.getElementById("problem")?.textContent;
    return report(problem ?? "This page cannot be updated. Sign in again, in another tab.");
  }
  const root = document.documentElement;
  const following = scrollY > 0 && root.scrollHeight - scrollY - innerHeight < 40;
  morph(main, fresh, submitted);
  document.title = page.title;
  report("");
  if (following && !document.activeElement.closest("form")) scrollTo(0, root.scrollHeight);
}

async function follow() {
  for (let quiet = 0; ; ) {
    await sleep(main.dataset.seq ? 80 : PAUSE);
    if (document.hidden || sending) continue;
    const { live, seq } = main.dataset;
    const before = sent;
    try {
      const response = await fetch(seq && quiet < QUIET_LOOKS ? `${live}?seen=${seq}` : live);
      quiet = response.status === 204 ? quiet + 1 : 0;
      const html = await response.text();
      const began = performance.now();
      if (!quiet && before === sent) show(html);
      // A long timeline is costly to draw, so it is drawn less often.
      await sleep(response.ok ? 4 * (performance.now() - began) : PAUSE);
    } catch {
      report("The server cannot be reached. This page will catch up when it can.");
      quiet = QUIET_LOOKS;
      await sleep(PAUSE);
    }
  }
}

async function send(event) {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (sending) return;
  sending = true;
  sent += 1;
  form.ariaBusy = "true";
  const place = form.closest(".request, .run");
  try {
    const body = new URLSearchParams(new FormData(form, submitter));
    const action = submitter?.getAttribute("formaction") ?? form.action;
    const response = await fetch(action, { method: "POST", body });
    const html = await response.text();
    if (response.ok && response.url.endsWith(main.dataset.live)) form.reset();
    show(html, form);
    (place.querySelector("[aria-invalid], [data-notice]") ?? place).focus();
  } catch {
    report("The server did not answer, so this may not be stored. Sending it again is harmless.");
  } finally {
    sending = false;
    form.ariaBusy = null;
  }
}

if (main.dataset.live) {
  main.addEventListener("submit", send);
  // By the second click of a double click, another button may be under the pointer.
  main.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  });
  main.addEventListener("input", ({ target }) => {
    const radio = target.closest(".other")?.querySelector("[type=radio]");
    if (radio) radio.checked = true;
    begun.add(target.closest(".request"));
  });
  // Input is not restored after a reload, since an edit that came back could be approved unawares.
  addEventListener("beforeunload", (event) => {
    const waiting = [...main.querySelectorAll(".request.waits")];
    if (waiting.some((request) => begun.has(request))) event.preventDefault();
  });
  follow();
}
