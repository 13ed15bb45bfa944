// What needs a person, what has gone wrong, and then every agent.

import { get, scoped } from "../api.js";
import { action, choice, filter } from "../controls.js";
import { h } from "../dom.js";
import { brief, clock, counted, range, spaced, spentToday, troubleInWords } from "../format.js";
import { agentLink, badge, faint, link, outcome, pager, section, table, time, tone } from "../parts.js";
import { hereWith, refine } from "../place.js";
import { shortApprovalCard } from "./approvals.js";
import { daemonActions, daemonState } from "./daemon.js";

const isPhone = () => matchMedia("(max-width: 760px)").matches;

/** It is fixed for as long as the tab lives, so that nothing goes away while it is being read. */
export function lastLook() {
  const aDayAgo = new Date(Date.now() - 86_400_000).toISOString();
  const since = sessionStorage.getItem(scoped("since")) ?? localStorage.getItem(scoped("looked")) ?? aDayAgo;
  sessionStorage.setItem(scoped("since"), since);
  return since;
}

/** What has hit several of a family alike is one trouble. @type {(all: Trouble[]) => Trouble[][]} */
const grouped = (all) => [
  ...Map.groupBy(all, ({ family, agent, kind, key }) => `${family ?? agent} ${kind} ${key}`).values(),
];

/** @type {(trouble: Trouble) => View} */
function whereToLook({ kind, agent, sessionId }) {
  if (kind === "dead_events") return link(["agents", agent, "inbox"], "See the events", { status: "dead" });
  if (kind === "not_loaded") return link(["agents", agent, "definition"], "See the file");
  if (kind === "missed" || kind === "skipped") return link(["agents", agent], "See the timeline");
  return sessionId && link(["sessions", sessionId], "See the latest");
}

/** @type {(groups: Trouble[][], none: string) => View} */
export const troubleTable = (groups, none) =>
  table(
    groups,
    ([{ family, agent, kind, key }]) => `${family ?? agent} ${kind} ${key}`,
    {
      Agent: ([{ agent, family }, ...others]) =>
        others.length > 0
          ? link([""], `${others.length + 1} of ${family}`, { q: `${family}-*`, at: "Agents" })
          : agentLink(agent),
      What: (group) => {
        const [{ kind, key, open }] = group;
        const words = troubleInWords(
          kind,
          group.reduce((sum, { count }) => sum + count, 0),
        );
        return [
          badge(words, open ? "bad" : "wary"),
          h("small", kind === "failed" && `Reason: ${spaced(key)}. `, open ? "Not over." : "Over."),
        ];
      },
      When: ([{ firstAt, lastAt, kind }]) => kind !== "not_loaded" && range(firstAt, lastAt),
      Latest: ([latest]) => [brief(latest.message, 200), " ", whereToLook(latest)],
    },
    none,
  );

/** @type {(row: RosterRow) => View} */
function stateOf({ members, troubled, troubles, loaded, daemon, scripted }) {
  const told = Object.entries(troubles).map(([kind, count]) => badge(troubleInWords(kind, count), "bad"));
  if (members) return [badge(counted(members, "agent")), troubled > 0 && badge(`${troubled} in trouble`, "bad")];
  return [told, daemon ? badge(daemonState(daemon)) : loaded && badge("on request"), scripted && badge("scripted")];
}

/** @type {(daemon: Daemon) => View} */
const strip = ({ recent }) =>
  recent.length > 0 &&
  h(
    "span.strip",
    { role: "img", "aria-label": `Lately: ${recent.map(spaced).join(", ")}` },
    recent.map((status) => h(`i.${tone(status)}`, { title: spaced(status) })),
  );

/** @type {(rows: RosterRow[]) => View} */
const rosterTable = (rows) =>
  table(
    rows,
    ({ name }) => name,
    {
      Agent: ({ name, members }) =>
        members ? link([""], `${name}-*`, { q: `${name}-*`, at: "Agents" }) : agentLink(name),
      State: stateOf,
      Next: ({ daemon }) => daemon && [time(daemon.nextTickAt), h("small", daemon.scheduleInWords)],
      Latest: ({ daemon }) => {
        const last = daemon?.currentSession ?? daemon?.lastSession;
        return (
          daemon && [
            strip(daemon),
            last && h("small", link(["sessions", last.id], time(last.createdAt)), " ", outcome(last)),
          ]
        );
      },
      Today: ({ daemon }) =>
        daemon && (daemon.today.tokens > 0 || daemon.today.costUsd !== 0) && spentToday(daemon.today),
      Actions: ({ daemon }) => daemon && daemonActions(daemon),
    },
    "No agent fits that.",
  );

/** @type {(figure: string | number, label: string, to: string, as: string) => View} */
const tile = (figure, label, to, as) => h(`a.tile.${as}`, { href: to }, h("strong", figure), " ", label);

/** @type {(place: Place) => Promise<Page>} */
export async function overview(place) {
  const { q, offset = "0", all } = place.query;
  const since = place.query.since || lastLook();
  const limit = isPhone() ? 10 : 50;
  /** @type {[Digest, Roster, Status]} */
  const [digest, roster, status] = await Promise.all([
    get(["digest"], { since }),
    get(["roster"], { since, q, offset, limit }),
    get(["status"]),
  ]);
  localStorage.setItem(scoped("looked"), digest.until);
  const troubles = grouped(digest.troubles);
  const open = troubles.filter(([{ open }]) => open).length;
  const more = digest.cut || digest.troubleCount > digest.troubles.length ? " or more" : "";
  const shown = all ? troubles : troubles.slice(0, isPhone() ? 4 : 8);
  const next = Number(offset) + limit;
  const wholeList = hereWith({ all: true, at: "What went wrong" });
  const markAsSeen = async () => {
    sessionStorage.setItem(scoped("since"), digest.until);
    refine({ since: null });
    return "";
  };
  const attention = () => [
    digest.waitingCount > 0 &&
      section(
        "Waiting for you",
        h("div", digest.waiting.slice(0, isPhone() ? 1 : 2).map(shortApprovalCard)),
        digest.waitingCount > 1 && h("p", link(["approvals"], `See all ${digest.waitingCount} that wait`)),
      ),
    section(
      "What went wrong",
      h(
        "div.filters",
        choice("Since", "since", place, [
          ["", `Your last look, ${clock(lastLook())}`],
          ["24h", "A day ago"],
          ["7d", "A week ago"],
        ]),
        troubles.length > open && action("Mark as seen", markAsSeen),
      ),
      troubleTable(shown, `Nothing since ${clock(digest.since)}.`),
      shown.length < troubles.length && h("p", h("a", { href: wholeList }, `See all ${troubles.length}`)),
    ),
  ];
  const view = () => [
    h("h1", "Overview"),
    roster.rows.some(({ scripted }) => scripted) &&
      faint("The replies of a scripted agent come from a file, and not from a model. Its commands are real."),
    h(
      "div.tiles",
      tile(digest.waitingCount, "waiting for you", "#/approvals", digest.waitingCount > 0 ? "wary" : "plain"),
      tile(open + more, "wrong now", wholeList, open > 0 ? "bad" : "plain"),
      tile(troubles.length - open + more, "went wrong, and over", wholeList, troubles.length > open ? "wary" : "plain"),
      tile(spentToday(status.today), "spent today", "#/costs", "plain"),
    ),
    status.errors.length > 0 &&
      !troubles.some(([{ kind }]) => kind === "not_loaded") &&
      h("p.callout.bad", link(["tree"], counted(status.errors.length, "error")), `: ${status.errors[0]}`),
    offset === "0" && attention(),
    section(
      "Agents",
      h("div.filters", filter("Name or glob", "q", place), faint(counted(roster.total, "row"))),
      rosterTable(roster.rows),
      pager(next < roster.total ? next : null, "offset"),
    ),
  ];
  return { title: digest.waitingCount + open > 0 ? `(${digest.waitingCount + open}) Overview` : "Overview", view };
}
