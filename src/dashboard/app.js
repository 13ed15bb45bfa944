// Finding the page for the address, and keeping it current.

import { askOtherTabs, Refused, SignedOut, signIn, token } from "./api.js";
import { mindingThePointer } from "./controls.js";
import { h, patch } from "./dom.js";
import { hour } from "./format.js";
import { agent } from "./pages/agent.js";
import { alerts } from "./pages/alerts.js";
import { approvals } from "./pages/approvals.js";
import { costs } from "./pages/costs.js";
import { event } from "./pages/inbox.js";
import { notes } from "./pages/notes.js";
import { overview } from "./pages/overview.js";
import { session } from "./pages/session.js";
import { sessions } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";
import { system } from "./pages/system.js";
import { here, href } from "./place.js";
import "./stream.js";

/** A busy server sends thousands of hints a second, and they all become one refresh. */
const SHORTEST_GAP_MS = 400;
/** A hint may be lost, and a server that hangs sends none. */
const LONGEST_GAP_MS = 4000;
/** An answer that takes longer is said to be late. */
const PATIENCE_MS = 3000;
const NEAR_THE_END_PX = 120;
const NAVIGATION = {
  "": "Overview",
  approvals: "Waiting",
  sessions: "Sessions",
  alerts: "Alerts",
  costs: "Cost",
  notes: "Notes",
  tree: "System",
};

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** What is on the screen, and the address that it was loaded for. */
let shown = { address: "", page: problem("Loading", ""), at: "" };
/** Why that may be out of date. */
let fault = "";
let latest = 0;
let refreshAt = 0;
let restUntil = 0;
let isLoading = false;

/** @type {(title: string, message: string) => Page} */
function problem(title, message) {
  return { title, view: () => [h("h1", title), h("p", message)] };
}

/** @type {(place: Place) => Promise<Page>} */
async function load(place) {
  const [first, name, , id] = place.segments;
  if (first === "agents" && name) return id ? event(place) : agent(place);
  if (first === "sessions" && name) return session(place);
  const page = new Map(Object.entries({ "": overview, approvals, sessions, alerts, costs, notes, tree: system })).get(
    first,
  );
  return page ? page(place) : problem("No such page", "Choose one above.");
}

function paint() {
  const current = here().segments[0];
  const links = Object.entries(NAVIGATION).map(([first, name]) =>
    h("a", { href: href([first]), "aria-current": first === current && "page" }, name),
  );
  const isSignedIn = shown.page !== signInPage;
  const state = fault ? `${fault}${shown.at && ` This is as of ${hour(shown.at, true)}.`}` : "Live";
  const focused = document.activeElement;
  const wasAtTheEnd = scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - NEAR_THE_END_PX;
  document.title = `${shown.page.title} · tickd`;
  mindingThePointer(() => {
    patch(header, [
      h("a.brand", { href: "#/" }, h("img", { src: "assets/icon.svg", alt: "", width: 20, height: 20 }), "tickd"),
      isSignedIn && h("nav", { "aria-label": "Pages" }, links),
      (isSignedIn || fault) && h("span", { id: "connection", role: "status", "data-fault": fault !== "" }, state),
    ]);
    patch(main, h("div", { key: isSignedIn && shown.address.split("?")[0] }, shown.page.view()));
  });
  if (shown.page.grows && wasAtTheEnd) scrollTo(0, document.documentElement.scrollHeight);
  // A node that has been moved loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** While the server is away, the page stays as it was. @type {(error: unknown) => Page | null} */
function pageFor(error) {
  if (error instanceof SignedOut) return signInPage;
  if (error instanceof Refused && error.status < 500) return problem("That cannot be shown", error.message);
  fault = error instanceof Refused ? `${error.message}.` : "The server does not answer.";
  return shown.address === location.hash
    ? null
    : problem("Not loaded", "This page loads when the server answers again.");
}

async function refresh() {
  const turn = ++latest;
  const address = location.hash;
  const began = Date.now();
  const late = setTimeout(() => {
    if (turn !== latest) return;
    fault ||= "The server is slow to answer.";
    paint();
  }, PATIENCE_MS);
  isLoading = true;
  refreshAt = Number.POSITIVE_INFINITY;
  const [loaded] = await Promise.allSettled([load(here())]);
  clearTimeout(late);
  if (turn !== latest) return;
  fault = "";
  const page = loaded.status === "fulfilled" ? loaded.value : pageFor(loaded.reason);
  if (page) shown = { address, page, at: fault ? "" : new Date().toISOString() };
  isLoading = false;
  restUntil = Date.now() + Math.min(LONGEST_GAP_MS, Math.max(SHORTEST_GAP_MS, 3 * (Date.now() - began)));
  refreshAt = Math.min(refreshAt, Date.now() + LONGEST_GAP_MS);
  paint();
}

/** How far down each entry of the history was read. @type {Map<number, number>} */
const scrolled = new Map();
let entry = 0;

async function navigated() {
  scrolled.set(entry, scrollY);
  if (location.hash.startsWith("#token=")) {
    const given = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
    history.replaceState(null, "", "#/");
    signIn(given);
  }
  if (!history.state) history.replaceState(Math.random(), "");
  entry = history.state;
  askOtherTabs();
  await refresh();
  main.focus({ preventScroll: true });
  scrollTo(0, scrolled.get(entry) ?? 0);
  const wanted = [...main.querySelectorAll("section")].find(({ dataset }) => dataset.title === here().query.at);
  if (!scrolled.has(entry)) wanted?.scrollIntoView();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", navigated);
addEventListener("stale", refresh);
addEventListener("text", paint);
addEventListener("changed", () => {
  refreshAt = 0;
});
setInterval(() => {
  if (token() && !document.hidden && !isLoading && Date.now() >= Math.max(refreshAt, restUntil)) refresh();
}, 100);
navigated();
