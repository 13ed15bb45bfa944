// The pages. Each fetches what it needs and returns its elements.

import {
  action,
  agentLink,
  badge,
  brief,
  chart,
  dollars,
  gist,
  h,
  link,
  mark,
  path,
  set,
  span,
  spent,
  strip,
  table,
  tokens,
  took,
  when,
} from "./parts.js";

/** @typedef {import("./parts.js").Data} Data */
/** @typedef {import("./parts.js").Child} Child */
/** @typedef {(get: (route: string) => Promise<Data>, query: Record<string, string>, id: string) => Promise<Child[]>} Page */

const PAGE = 50;

/** @type {(daemon: Data) => string} */
const state = (daemon) => (daemon.parked ? "parked" : (daemon.currentSession?.status ?? resting(daemon)));

/** @type {(daemon: Data) => string} */
const resting = (daemon) => (daemon.done ? "done" : daemon.active ? "active" : "paused");

/** @type {(session: Data, ...children: Child[]) => HTMLElement} */
const toSession = (session, ...children) => link(path(["sessions", session.id]), ...children);

/** @type {(daemon: Data) => HTMLElement} */
const controls = ({ name, active }) =>
  h(
    "div.buttons",
    action("Trigger", ["agents", name, "daemon", "trigger"]),
    action(active ? "Pause" : "Unpause", ["agents", name, "daemon", active ? "stop" : "start"]),
  );

/** @type {(route: string[], query: Record<string, string>, next: string | null) => HTMLElement} */
const pager = (route, query, next) =>
  h(
    "p",
    query.cursor && link(path(route, { ...query, cursor: null }), "First page"),
    " ",
    next && link(path(route, { ...query, cursor: next }), "Next page"),
  );

/** @type {(label: string, value?: string) => HTMLElement} */
const search = (label, value = "") =>
  set(h("input"), { type: "search", placeholder: label, "aria-label": label, value, "data-key": "search" });

/** @type {(approval: Data) => HTMLElement} */
const approvalCard = (approval) =>
  h(
    "div.card.row.waiting",
    h(
      "div",
      h(
        "p",
        agentLink(approval.agent),
        " wants to run ",
        h("strong", approval.tool),
        ". It is denied ",
        when(approval.expiresAt),
        ".",
      ),
      h("pre", JSON.stringify(approval.arguments)),
    ),
    h(
      "div.buttons",
      action("Approve", ["approvals", approval.id], { decision: "approve" }),
      action("Deny", ["approvals", approval.id], { decision: "deny" }),
    ),
  );

/** @type {(alert: Data) => HTMLElement} */
const alertCard = (alert) =>
  h(
    "div.card.failed",
    h(
      "p",
      agentLink(alert.agent),
      " ",
      h("strong", alert.key),
      h("small", " began ", when(alert.at), `, seen ${alert.count}× `),
      alert.sessionId && toSession({ id: alert.sessionId }, "session"),
    ),
    h("p", brief(alert.message, 400)),
  );

/** @type {(alerts: Data) => Data[]} */
const troubles = ({ alerts }) => alerts.filter((/** @type {Data} */ alert) => !alert.key.startsWith("approval:"));

/** @type {(sessions: Data[], withAgent: boolean) => HTMLElement} */
const sessionTable = (sessions, withAgent) =>
  table(sessions, "Nothing has run yet.", {
    When: (session) => toSession(session, when(session.scheduledFor ?? session.createdAt)),
    ...(withAgent && { Agent: (session) => agentLink(session.agent) }),
    Status: (session) => badge(session.status),
    By: (session) => h("span.figure", session.mode === "daemon" ? session.trigger : session.mode),
    Took: (session) => h("span.figure", session.startedAt ? span(took(session)) : "–"),
    Spent: (session) => spent(session.usage),
    Outcome: (session) => gist(session),
  });

/** @type {Page} */
export async function overview(get, query) {
  const routes = [
    "status",
    path(["daemons"], { ...query, limit: PAGE }),
    "alerts?open=true&limit=20",
    "approvals?limit=20",
  ];
  const [status, page, alerts, { approvals }] = await Promise.all(routes.map(get));
  const open = troubles(alerts);
  /** @type {(tone: string, label: string, value: Child) => HTMLElement} */
  const tile = (tone, label, value) => h(`div.card.${tone}`, h("small", label), h("strong", value));
  const { costUsd, knownCostUsd } = status.today;
  return [
    h(
      "div.tiles",
      tile("", "Daemons", status.daemons.toLocaleString()),
      tile(open.length ? "failed" : "succeeded", "Open alerts", `${open.length}${alerts.nextCursor ? "+" : ""}`),
      tile(approvals.length ? "waiting" : "", "Waiting for you", approvals.length),
      tile(
        "",
        `Today: ${status.today.tokens.toLocaleString()} tokens`,
        costUsd === null && knownCostUsd ? `over ${dollars(knownCostUsd)}` : dollars(costUsd),
      ),
    ),
    approvals.map(approvalCard),
    open.map(alertCard),
    status.errors.map((/** @type {string} */ error) => h("div.card.failed", error)),
    status.definedDifferently.length > 0 &&
      h("div.card.waiting", `The servers define these differently: ${status.definedDifferently.join(", ")}`),
    h("div.row", h("h2", "Daemons"), search("Filter by name", query.q)),
    table(page.daemons, "No daemons.", {
      Daemon: (daemon) => [agentLink(daemon.name), h("small", daemon.scheduleInWords)],
      State: (daemon) => badge(state(daemon)),
      Next: (daemon) => when(daemon.nextTickAt),
      Recent: (daemon) => strip(daemon.recent),
      Last: ({ lastSession: last }) =>
        last ? [toSession(last, badge(last.status), " ", when(last.finishedAt)), h("small", gist(last, 70))] : "–",
      Today: (daemon) => spent(daemon.today),
      ...(status.servers.length > 0 && { Server: (daemon) => daemon.owner ?? "–" }),
      Actions: controls,
    }),
    pager([], query, page.nextCursor),
  ];
}

/** @type {Page} */
export async function sessions(get, query) {
  const page = await get(path(["sessions"], { ...query, limit: PAGE }));
  const filters = ["failed", "timed_out", "interrupted", "running", "missed"].map((status) =>
    link(path(["sessions"], { status }), status.replace("_", " ")),
  );
  return [
    h("h1", query.status ? `Sessions: ${query.status}` : "Sessions"),
    h("p", h("nav", link("sessions", "all that ran"), filters)),
    sessionTable(page.sessions, true),
    pager(["sessions"], query, page.nextCursor),
  ];
}

/** @type {Page} */
export async function agent(get, query, name) {
  const about = await get(path(["agents", name]));
  const problems = [
    ...about.errors.map((/** @type {string} */ error) => h("div.card.failed", error)),
    ...about.warnings.map((/** @type {string} */ warning) => h("div.card.waiting", warning)),
  ];
  if (!about.loaded) return [h("h1", name), problems];
  const routes = [
    path(["agents", name, "daemon"]),
    path(["sessions"], { agent: name, all: true, limit: PAGE, cursor: query.cursor }),
    path(["agents", name, "inbox"], { status: "pending", limit: 20 }),
    path(["agents", name, "inbox"], { status: "dead", limit: 20 }),
    path(["memory"], { agent: name, q: query.q, limit: 20 }),
    path(["alerts"], { agent: name, open: true }),
    path(["agents", name, "sources"]),
  ];
  const [daemon, page, pending, dead, memory, alerts, { sources }] = await Promise.all(routes.map(get));
  /** @type {Data[]} */
  const history = [...page.sessions].reverse();
  const ran = history.filter((session) => session.startedAt && session.finishedAt && session.status !== "idle");
  const priced = ran.every((session) => session.usage.costUsd !== null);
  /** @type {Record<string, (event: Data) => Child>} */
  const eventColumns = {
    Received: (event) => when(event.receivedAt),
    Type: (event) => [event.type, h("small", event.source)],
    Summary: (event) => [event.summary, h("small", event.error)],
    Attempts: (event) => event.attempts,
  };
  /** @type {(event: Data) => HTMLElement} */
  const revive = ({ id }) =>
    h(
      "div.buttons",
      action("Retry", ["agents", name, "inbox", id, "retry"]),
      action("Archive", ["agents", name, "inbox", id, "archive"]),
    );
  const facts = [
    daemon.scheduleInWords,
    about.model && `${about.model}${about.scripted ? " (scripted)" : ""}`,
    `sandbox: ${about.sandbox}`,
    daemon.owner,
    daemon.backfill && `backfill: ${daemon.backfill.begun} of ${daemon.backfill.count} begun`,
  ];
  return [
    h("div.row", h("h1", name, " ", badge(state(daemon))), about.daemon && controls(daemon)),
    h("p", about.description),
    h("p.soft", facts.filter(Boolean).join(" · "), daemon.nextTickAt && [" · next tick ", when(daemon.nextTickAt)]),
    problems,
    troubles(alerts).map(alertCard),
    h("h2", "Timeline"),
    h(
      "div.strip.wide",
      history.map((session) => mark(session, gist(session, 80))),
    ),
    ran.length > 0 &&
      h(
        "div.charts",
        chart("Duration", ran, took, span),
        priced
          ? chart("Cost", ran, (session) => session.usage.costUsd, dollars)
          : chart("Tokens (cost unknown)", ran, (session) => tokens(session.usage), String),
      ),
    sessionTable(page.sessions, false),
    pager(["agents", name], query, page.nextCursor),
    sources.length > 0 && [
      h("h2", "Sources"),
      table(sources, "", {
        Source: (source) => [source.name, h("small", `${source.kind}, every ${source.every}`)],
        "Last look": (source) => when(source.lastLookAt),
        "Last event": (source) => when(source.lastEventAt),
        Error: (source) => source.error,
      }),
    ],
    h("h2", `Inbox (${daemon.pendingEvents})`),
    table(pending.events, "Nothing is waiting.", {
      ...eventColumns,
      Due: (event) => when(event.retryAt),
      Actions: ({ id, retryAt }) => retryAt && action("Cancel", ["agents", name, "inbox", id, "archive"]),
    }),
    h("h2", `Dead letters (${daemon.deadEvents})`),
    table(dead.events, "None.", { ...eventColumns, Actions: revive }),
    h("div.row", h("h2", "Memory"), search("Search notes", query.q)),
    table(memory.entries, "No notes.", {
      When: (note) => when(note.createdAt),
      Subject: (note) => note.subject,
      Note: (note) => note.content,
    }),
  ];
}

/** @type {(message: Data) => HTMLElement} */
function messageCard(message) {
  const { usage, durationMs } = message;
  const used =
    usage && tokens(usage) > 0 && `${usage.inputTokens} in, ${usage.outputTokens} out, ${dollars(usage.costUsd)}`;
  const facts = [message.name, durationMs !== undefined && span(durationMs), used].filter(Boolean).join(" · ");
  return h(
    `div.card.${message.isError ? "failed" : message.role}`,
    h("strong", message.role),
    h("small", ` ${facts}`),
    message.content && h("pre", message.content),
    (message.toolCalls ?? []).map((/** @type {Data} */ call) =>
      h("pre", `→ ${call.name} ${JSON.stringify(call.arguments)}`),
    ),
    message.denial && h("p", h("strong", "Denied: "), message.denial),
  );
}

/** @type {Page} */
export async function session(get, _query, id) {
  const [one, { approvals }] = await Promise.all([path(["sessions", id]), "approvals"].map(get));
  const notes = [one.scripted && " · scripted: no model was called", one.crashes > 0 && ` · cut off ${one.crashes}×`];
  return [
    h(
      "div.row",
      h("h1", agentLink(one.agent), " ", badge(one.status)),
      !one.finishedAt && action("Cancel", ["sessions", one.id, "cancel"]),
    ),
    h(
      "p.soft",
      `${one.mode} by ${one.trigger} · `,
      when(one.startedAt ?? one.scheduledFor ?? one.createdAt),
      ` · ${span(took(one))} · `,
      spent(one.usage),
      notes,
    ),
    one.parentId && h("p", toSession({ id: one.parentId }, "The session that delegated this")),
    one.reason && h(`div.card.${one.status}`, h("strong", one.reason), h("p", gist(one, 4000))),
    one.messages.map(messageCard),
    approvals.filter((/** @type {Data} */ approval) => approval.sessionId === one.id).map(approvalCard),
    one.deliveries.map((/** @type {Data} */ sent) =>
      h("p", `Result to ${sent.to} `, badge(sent.status), " ", sent.error),
    ),
  ];
}

/** @type {Page} */
export async function tree(get, query) {
  const [status, page] = await Promise.all(["status", path(["daemons"], { ...query, limit: 4 * PAGE })].map(get));
  /** @type {(name: Child, word: string, restarts: number, ...rest: Child[]) => HTMLElement} */
  const node = (name, word, restarts, ...rest) =>
    h("li", name, " ", badge(word), h("small", ` ${restarts} restart${restarts === 1 ? "" : "s"}`), ...rest);
  const shared = status.actors.map((/** @type {Data} */ actor) =>
    node(actor.name, actor.up ? "up" : "down", actor.restarts),
  );
  const daemons = page.daemons.map((/** @type {Data} */ { name, parked, restarts, owner, currentSession: tick }) =>
    node(
      ["daemon ", agentLink(name)],
      parked ? "parked" : "up",
      restarts,
      owner && h("small", ` · on ${owner}`),
      tick && h("ul", node(toSession(tick, "tick"), tick.status, tick.crashes)),
    ),
  );
  return [
    h("h1", "Supervision tree"),
    h("p.soft", `tickd ${status.version} in ${status.workspace}`),
    status.servers.length > 0 &&
      table(status.servers, "", {
        Server: (server) => server.name + (server.this ? " (this one)" : ""),
        State: (server) => (server.leaving ? "shutting down" : "up"),
        "Lease renewed": (server) => when(server.renewedAt),
      }),
    h("div.card", h("ul.tree", h("li", "root", h("ul", shared, daemons)))),
    pager(["tree"], query, page.nextCursor),
  ];
}
