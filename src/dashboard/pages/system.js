// The server itself: its errors, its actors, and the servers that share its store.

import { get, signOut } from "../api.js";
import { action } from "../controls.js";
import { h } from "../dom.js";
import { badge, facts, PAGE, section, sessionTable, table, time } from "../parts.js";

/** @type {() => Promise<Page>} */
export async function system() {
  /** @type {[Status, Paged<"sessions", Session>]} */
  const [status, running] = await Promise.all([get(["status"]), get(["sessions"], { status: "running", limit: PAGE })]);
  const leave = async () => {
    signOut();
    return "";
  };
  const byName = (/** @type {{ name: string }} */ { name }) => name;
  const view = () => [
    h("div.title", h("h1", "System"), action("Sign out", leave)),
    facts({
      Version: status.version,
      Workspace: status.workspace,
      Daemons: status.daemons.toLocaleString("en"),
      "Times are in": Intl.DateTimeFormat().resolvedOptions().timeZone,
    }),
    status.errors.length > 0 &&
      section(
        "Errors",
        status.errors.map((error) => h("p.callout.bad", error)),
      ),
    status.definedDifferently.length > 0 &&
      h("p.callout.wary", `The servers define these differently: ${status.definedDifferently.join(", ")}.`),
    status.servers.length > 0 &&
      section(
        "Servers",
        table(
          status.servers,
          byName,
          {
            Server: (server) => server.name + (server.this ? " (this one)" : ""),
            State: ({ leaving }) => badge(leaving ? "leaving" : "up"),
            "Last heard": ({ renewedAt }) => time(renewedAt),
          },
          "",
        ),
      ),
    section("Running now", sessionTable(running.sessions, true)),
    section(
      "Actors",
      table(
        status.actors,
        byName,
        { Actor: byName, State: ({ up }) => badge(up ? "up" : "down"), Restarts: ({ restarts }) => restarts },
        "",
      ),
    ),
  ];
  return { title: "System", view };
}
