// Signing in, routing, and keeping the page current.

import { agent, overview, session, sessions, tree } from "./pages.js";
import { h, path, set } from "./parts.js";

/** A busy server sends thousands of hints a second, and they all become one refresh. */
const REFRESH_GAP_MS = 500;
/** Relative times go stale even when nothing happens. */
const IDLE_REFRESH_MS = 5000;
/** How long a button that has taken the place of another takes no click, which was meant for the other. */
const SETTLE_MS = 1000;

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = find("main");
const pause = (/** @type {number} */ ms) => new Promise((resume) => setTimeout(resume, ms));

class SignedOut extends Error {}

/** @type {(route: string, options?: RequestInit) => Promise<Response>} */
async function request(route, options = {}) {
  // sessionStorage, because the next program to listen on this port could read what lasts longer.
  const token = sessionStorage.getItem("token");
  if (!token) throw new SignedOut();
  const response = await fetch(route, { ...options, headers: { authorization: `Bearer ${token}` } });
  if (response.status === 401) throw new SignedOut();
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

function here() {
  const url = new URL(location.hash.slice(1) || "/", location.origin);
  return {
    segments: url.pathname.split("/").slice(1).map(decodeURIComponent),
    query: Object.fromEntries(url.searchParams),
  };
}

const signIn = () => [
  h("h1", "Sign in"),
  h("p", "Run ", h("code", "tickd open"), " in the workspace and follow its link, or paste the token here."),
  set(h("input"), { type: "password", "aria-label": "Token", placeholder: "Token", "data-key": "token" }),
];

let latest = 0;

async function render() {
  const turn = ++latest;
  let content;
  try {
    const {
      segments: [first, id],
      query,
    } = here();
    const page = { agents: agent, sessions: id ? session : sessions, tree }[first] ?? overview;
    content = await page(async (route) => (await request(route)).json(), query, id);
  } catch (error) {
    content =
      error instanceof SignedOut
        ? signIn()
        : [h("div.card.failed", error instanceof Error ? error.message : String(error))];
  }
  if (turn === latest) show(h("div", ...content));
}

/** @type {Set<string>} */
const unsettled = new Set();

/** @type {() => { button: HTMLElement, key: string, box: DOMRect }[]} */
const buttons = () =>
  [...main.querySelectorAll("button")].map((button) => ({
    button,
    key: button.dataset.key ?? "",
    box: button.getBoundingClientRect(),
  }));

/** @type {(a: DOMRect, b: DOMRect) => boolean} */
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** @param {ReturnType<typeof buttons>} before */
function holdMovedButtons(before) {
  for (const { button, key, box } of buttons()) {
    if (before.some((old) => old.key !== key && overlap(old.box, box))) {
      unsettled.add(key);
      setTimeout(() => {
        unsettled.delete(key);
        main.querySelector(`[data-key="${CSS.escape(key)}"]`)?.removeAttribute("aria-disabled");
      }, SETTLE_MS);
    }
    if (unsettled.has(key)) button.setAttribute("aria-disabled", "true");
  }
}

/**
 * Swaps the page without costing the reader their focus, their typing or their place.
 * @param {HTMLElement} page
 */
function show(page) {
  if (page.isEqualNode(main.firstChild)) return;
  const before = buttons();
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && focused.dataset.key;
  const twin = key && page.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const scrolled = [...main.querySelectorAll("pre")].map((block) => block.scrollTop);
  const kept = twin && focused instanceof HTMLInputElement ? focused : twin;
  if (twin && kept && kept !== twin) twin.replaceWith(kept);
  main.replaceChildren(page);
  for (const block of main.querySelectorAll("pre")) block.scrollTo(0, scrolled.shift() ?? 0);
  if (kept instanceof HTMLElement) kept.focus({ preventScroll: true });
  holdMovedButtons(before);
}

let stale = false;
let pressed = false;

async function keepCurrent() {
  for (let waited = 0; ; waited += REFRESH_GAP_MS) {
    await pause(REFRESH_GAP_MS);
    const disturbs = document.hidden || pressed || getSelection()?.type === "Range";
    if (disturbs || !(stale || waited >= IDLE_REFRESH_MS)) continue;
    [stale, waited] = [false, 0];
    await render();
  }
}

/** EventSource cannot send the token, so the stream is read by hand. Any hint at all means "look again". */
async function listen() {
  for (;;) {
    try {
      const reader = (await request("stream")).body?.getReader();
      find("#link").textContent = "live";
      while (reader && !(await reader.read()).done) stale = true;
    } catch (error) {
      find("#link").textContent = error instanceof SignedOut ? "signed out" : "no connection";
    }
    await pause(1000);
  }
}

let noticeTimer = 0;

/** @param {string} text */
function notify(text) {
  find("#notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => find("#notice").replaceChildren(), 5000);
}

/** @param {MouseEvent} click Its `detail` counts the clicks in a row, and is 0 for a key, which follows the focus. */
async function press({ target, detail }) {
  if (!(target instanceof HTMLButtonElement) || !target.dataset.post) return;
  if (detail > 1 || (detail === 1 && unsettled.has(target.dataset.key ?? ""))) return;
  try {
    const reply = await (await request(target.dataset.post, { method: "POST", body: target.dataset.body })).json();
    notify(`${target.textContent}: ${reply.outcome ?? "done"}`);
  } catch (error) {
    notify(error instanceof Error ? error.message : String(error));
  }
  await render();
}

/** @param {EventTarget | null} target */
function typed(target) {
  if (!(target instanceof HTMLInputElement)) return;
  if (target.type === "password") sessionStorage.setItem("token", target.value.trim());
  else history.replaceState(null, "", `#/${path(here().segments, { q: target.value })}`);
  render();
}

async function navigated() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.setItem("token", new URLSearchParams(location.hash.slice(1)).get("token") ?? "");
    history.replaceState(null, "", "#/");
  }
  await render();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

main.addEventListener("click", press);
main.addEventListener("input", (event) => typed(event.target));
for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
  addEventListener(type, () => {
    pressed = type === "pointerdown";
  });
}
addEventListener("hashchange", navigated);
navigated();
listen();
keepCurrent();
