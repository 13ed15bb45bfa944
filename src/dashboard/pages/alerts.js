// Alerts, and where each went.

import { get } from "../api.js";
import { choice } from "../controls.js";
import { h } from "../dom.js";
import { brief } from "../format.js";
import { agentLink, badge, deliveries, link, PAGE, pager, table, time } from "../parts.js";

/** @type {(place: Place) => Promise<Page>} */
export async function alerts(place) {
  const { open, agent, cursor } = place.query;
  /** @type {Paged<"alerts", Alert>} */
  const page = await get(["alerts"], { open, agent, cursor, limit: PAGE });
  /** @type {Record<string, (alert: Alert) => View>} */
  const columns = {
    Agent: (alert) => agentLink(alert.agent),
    State: (alert) => [
      badge(alert.open ? "open" : alert.kind === "opened" ? "over" : alert.kind),
      (alert.count ?? 0) > 1 && `${alert.count} times`,
    ],
    When: ({ at }) => time(at),
    Message: ({ message, sessionId, key }) => [
      brief(key.startsWith("approval:") ? message.split("\n")[0] : message, 300),
      " ",
      sessionId && link(["sessions", sessionId], "See the session"),
    ],
    "Sent to": (alert) => deliveries(alert.deliveries) || "nobody",
  };
  const view = () => [
    h("h1", "Alerts"),
    h(
      "div.filters",
      choice("Show", "open", place, [
        ["", "All, newest first"],
        ["true", "Those that are not over"],
      ]),
    ),
    table(page.alerts, ({ id }) => id, columns, "No alerts."),
    pager(page.nextCursor),
  ];
  return { title: "Alerts", view };
}
