// One agent, in tabs. One whose file is broken or gone still has its history.

import { get, getIfThere } from "../api.js";
import { h } from "../dom.js";
import { counted, range, spent, spentToday } from "../format.js";
import { badge, facts, faint, link, pager, section, sessionTable, table, time } from "../parts.js";
import { href } from "../place.js";
import { shortApprovalCard } from "./approvals.js";
import { bill } from "./costs.js";
import { backfill, daemonActions, daemonState, timeline } from "./daemon.js";
import { inbox } from "./inbox.js";
import { noteList } from "./notes.js";
import { lastLook, troubleTable } from "./overview.js";
import { chatForm } from "./session.js";

/** @typedef {{ name: string, place: Place, about: Agent | null, daemon: Daemon | null }} Subject */
/** @typedef {(subject: Subject) => Promise<() => View>} Tab */

/** @type {(sources: Source[]) => View} */
const sourceTable = (sources) =>
  table(
    sources,
    ({ name }) => name,
    {
      Source: ({ name, kind }) => `${name} (${kind})`,
      Health: ({ error, lastLookAt }) => [
        badge(error ? "failing" : lastLookAt ? "working" : "not looked at yet"),
        error,
      ],
      Every: ({ every }) => every,
      "Last look": ({ lastLookAt }) => time(lastLookAt),
      "Last event": ({ lastEventAt }) => time(lastEventAt),
    },
    "",
  );

/** @type {Tab} */
async function activity({ name, place, about, daemon }) {
  /** @type {[Paged<"slots", Slot>, Paged<"sessions", Session>, { sources: Source[] } | null, Digest, Paged<"approvals", Approval>]} */
  const [slots, recent, watched, digest, waiting] = await Promise.all([
    get(["agents", name, "timeline"], { cursor: place.query.cursor, limit: 48 }),
    get(["sessions"], { agent: name, limit: 10 }),
    about?.sources.length ? get(["agents", name, "sources"]) : null,
    get(["digest"], { since: lastLook() }),
    get(["approvals"], { limit: 1000 }),
  ]);
  const troubles = digest.troubles.filter(({ agent }) => agent === name).map((trouble) => [trouble]);
  const asked = waiting.approvals.filter(({ agent }) => agent === name);
  return () => [
    asked.length > 0 &&
      section(
        "Waiting for you",
        shortApprovalCard(asked[0]),
        asked.length > 1 && h("p", link(["approvals"], `${asked.length - 1} more of its calls wait`)),
      ),
    troubles.length > 0 && section("What went wrong", troubleTable(troubles, "")),
    (daemon?.schedule || slots.slots.length > 0) &&
      section("Timeline", timeline(slots.slots), pager(slots.nextCursor), daemon && backfill(daemon)),
    watched && section("Sources", sourceTable(watched.sources)),
    section(
      "Latest sessions",
      sessionTable(recent.sessions, false),
      h("p", link(["sessions"], "All its sessions", { agent: name })),
    ),
  ];
}

/** @type {Tab} */
async function chat({ name, about }) {
  /** @type {Paged<"sessions", Session>} */
  const { sessions } = await get(["sessions"], { agent: name, mode: "chat", limit: 10 });
  return () => [
    section("New chat", about?.model ? chatForm(name, {}) : faint("Only an agent with a model can chat.")),
    section("Earlier chats", sessionTable(sessions, false)),
  ];
}

/** @type {Tab} */
async function cost({ name, place }) {
  /** @type {[() => View, { versions: Version[] }]} */
  const [charts, { versions }] = await Promise.all([bill(place, name), get(["agents", name, "versions"])]);
  /** @type {Record<string, (version: Version) => View>} */
  const columns = {
    Version: ({ version, current }) => [h("code", version ?? "earlier"), " ", current && badge("in force")],
    Ran: ({ firstAt, lastAt }) => range(firstAt, lastAt),
    Failed: ({ failed, sessions }) => `${failed} of ${counted(sessions, "session")}`,
    Spent: ({ usage }) => spent(usage),
  };
  return () => [
    charts(),
    section(
      "By version",
      table(versions, ({ version }) => String(version), columns, "No sessions."),
    ),
  ];
}

/** @type {Tab} */
async function definition({ name, about }) {
  /** @type {{ text: string } | null} */
  const file = await getIfThere(["agents", name, "definition"]);
  return () =>
    section(
      about?.file ?? "Its file",
      about?.warnings.map((warning) => h("p.callout.wary", warning)),
      file ? h("pre", file.text) : faint("It is gone."),
    );
}

/** @type {Map<string, { label: string, load: Tab }>} */
const TABS = new Map([
  ["", { label: "Activity", load: activity }],
  ["inbox", { label: "Inbox", load: ({ name, place, daemon }) => inbox(name, place, daemon !== null) }],
  ["notes", { label: "Notes", load: ({ name, place }) => noteList(place, name) }],
  ["chat", { label: "Chat", load: chat }],
  ["cost", { label: "Cost", load: cost }],
  ["definition", { label: "Definition", load: definition }],
]);

/** @type {(subject: Subject) => View} */
function heading({ name, about, daemon }) {
  const dead = daemon &&
    daemon.deadEvents > 0 && [", ", link(["agents", name, "inbox"], `${daemon.deadEvents} dead`, { status: "dead" })];
  return [
    h(
      "div.title",
      h(
        "h1",
        name,
        " ",
        daemon && badge(daemonState(daemon)),
        !about && badge("removed"),
        about?.scripted && badge("scripted"),
      ),
      daemon && daemonActions(daemon),
    ),
    about
      ? about.description && faint(about.description)
      : faint("Its file is gone. Its history stays until retention removes it."),
    about?.errors.map((error) => h("p.callout.bad", error)),
    facts({
      Schedule: daemon?.scheduleInWords,
      Next: daemon && time(daemon.nextTickAt),
      Model: about?.model,
      Inbox: daemon && [`${daemon.pendingEvents} pending`, dead],
      Today: daemon && spentToday(daemon.today),
      Sandbox: about?.sandbox,
      Server: daemon?.owner,
      Family: about?.family && link([""], `${about.family}-*`, { q: `${about.family}-*` }),
    }),
  ];
}

/** @type {(place: Place) => Promise<Page>} */
export async function agent(place) {
  const [, name, chosen = ""] = place.segments;
  /** @type {Agent | null} */
  const about = await getIfThere(["agents", name]);
  const subject = { name, place, about, daemon: about?.daemon ? await getIfThere(["agents", name, "daemon"]) : null };
  const content = await (TABS.get(chosen)?.load ?? activity)(subject);
  const tabs = [...TABS].map(([tab, { label }]) =>
    h("a", { href: href(["agents", name, tab]), "aria-current": tab === chosen && "page" }, label),
  );
  return { title: name, view: () => [heading(subject), h("nav.tabs", { "aria-label": name }, tabs), content()] };
}
