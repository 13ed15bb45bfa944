// What several pages show.

import { request } from "./api.js";
import { action } from "./controls.js";
import { h } from "./dom.js";
import { clock, counted, gist, range, spaced, spent, took, visible } from "./format.js";
import { here, hereWith, href } from "./place.js";

export const PAGE = 25;

const TONES = {
  good: ["succeeded", "active", "delivered", "recovered", "up", "working"],
  bad: ["failed", "timed_out", "interrupted", "dead", "parked", "open", "down", "failing"],
  wary: ["waiting", "missed", "skipped", "paused", "pending", "delayed", "scripted", "exposed"],
  busy: ["running", "queued", "leased"],
};

/** @type {(word: string) => string} */
export const tone = (word) => Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "plain";

/** @type {(word: string, as?: string) => View} */
export const badge = (word, as = tone(word)) => [h(`span.badge.${as}`, spaced(word)), " "];

/** @type {(segments: string[], text: View, query?: Query) => View} */
export const link = (segments, text, query) => h("a", { href: href(segments, query) }, text);

/** @type {(name: string) => View} */
export const agentLink = (name) => (name === "*" ? "The workspace" : link(["agents", name], name));

/** @type {(at: Time | null) => View} */
export const time = (at) => at && h("time", { datetime: at, title: new Date(at).toString() }, clock(at));

/** @type {(...children: View[]) => View} */
export const faint = (...children) => h("p.faint", children);

/** @type {(title: string, ...children: View[]) => View} */
export const section = (title, ...children) =>
  h("section", { key: title, "data-title": title }, h("h2", title), children);

/** @type {(summary: string, ...children: View[]) => View} */
export const folded = (summary, ...children) => h("details", { key: summary }, h("summary", summary), children);

/** Those with no value are left out. @type {(all: Record<string, View>) => View} */
export const facts = (all) =>
  h(
    "dl.facts",
    Object.entries(all).map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))),
  );

/** @type {(value: unknown) => string} */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** A call's arguments, whole and as they will run. @type {(values: unknown) => View} */
export function argumentList(values) {
  const named = typeof values === "object" && values ? Object.entries(values) : [["arguments", values]];
  return h(
    "dl.arguments",
    named.map(([name, value]) => [h("dt", visible(String(name))), h("dd", h("pre", visible(asText(value))))]),
  );
}

/**
 * On a phone each row becomes a card, in which a cell is labelled by its column.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} key
 * @param {Record<string, (item: Item) => View>} columns
 * @param {string} none What to say of an empty list.
 * @returns {View}
 */
export function table(items, key, columns, none) {
  if (items.length === 0) return faint(none);
  const cells = (/** @type {Item} */ item) =>
    Object.entries(columns).map(([name, cell]) => h("td", { "data-label": name }, cell(item)));
  const head = h(
    "tr",
    Object.keys(columns).map((name) => h("th", { scope: "col" }, name)),
  );
  // Keyed by the address, so that another page or filter is a new list even under the pointer.
  const body = h(
    "tbody",
    { key: location.hash, "data-calm": true },
    items.map((item) => h("tr", { key: key(item) }, cells(item))),
  );
  return h("table.list", h("thead", head), body);
}

/** @type {(next: string | number | null, name?: string) => View} */
export function pager(next, name = "cursor") {
  const first = here().query[name] && h("a.button", { href: hereWith({ [name]: null }) }, "First page");
  return h("div.row", first, next && h("a.button", { href: hereWith({ [name]: next }) }, "Next page"));
}

/** @type {(session: Session) => View} */
export function outcome({ retryAt, error, result, count }) {
  if (retryAt) return `It tries again at ${clock(retryAt)}. ${gist(error ?? "")}`;
  return (count > 1 ? `${counted(count, "slot")}: ` : "") + gist(error ?? result ?? "");
}

/** @type {(session: Session) => string} */
export const when = ({ scheduledFor, scheduledUntil, startedAt, createdAt }) =>
  range(scheduledFor ?? startedAt ?? createdAt, scheduledUntil);

/** @type {(session: Session) => string} */
export const startedBy = ({ mode, trigger }) => (mode === "task" || mode === "chat" ? mode : trigger);

/** @type {(sessions: Session[], withAgent: boolean) => View} */
export const sessionTable = (sessions, withAgent) =>
  table(
    sessions,
    ({ id }) => id,
    {
      When: (session) => link(["sessions", session.id], when(session)),
      ...(withAgent && { Agent: ({ agent }) => agentLink(agent) }),
      Status: ({ status, scripted }) => [badge(status), scripted && badge("scripted")],
      By: startedBy,
      Took: took,
      Spent: ({ parentId, usage }) => (parentId ? link(["sessions", parentId], "in its caller's") : spent(usage)),
      Outcome: outcome,
    },
    "No sessions.",
  );

/** @type {(chain: ExposureLink[] | undefined) => View} */
export const exposure = (chain) =>
  chain &&
  h(
    "div.callout.wary",
    "It has read outside text:",
    h(
      "ol",
      chain.map(({ agent, sessionId, read }) => h("li", link(["sessions", sessionId], agent), ` read ${read}`)),
    ),
  );

/** @type {(all: Delivery[]) => View} */
export const deliveries = (all) =>
  all.length > 0 && all.map(({ to, status, error }) => h("div", `${to} `, badge(status), error));

/** A stranger has made it, so it is saved and never shown. @type {(attachment: Attachment) => Promise<string>} */
async function download({ id, name }) {
  const bytes = await (await request(`attachments/${id}`)).arrayBuffer();
  const address = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
  URL.revokeObjectURL(address);
  return "";
}

/** @type {(all: Attachment[] | undefined) => View} */
export const attachments = (all = []) =>
  all.length > 0 &&
  h(
    "div.row",
    all.map((file) => action(`Save ${file.name} (${Math.ceil(file.bytes / 1000)} kB)`, () => download(file))),
  );
