// All sessions, with filters that are part of the address.

import { get, Refused } from "../api.js";
import { choice, filter } from "../controls.js";
import { h } from "../dom.js";
import { spaced } from "../format.js";
import { faint, PAGE, pager, sessionTable } from "../parts.js";

const STATUSES = "running queued waiting succeeded failed timed_out interrupted cancelled idle skipped missed".split(
  " ",
);

/** @type {(place: Place) => Promise<Page>} */
export async function sessions(place) {
  const { agent, status, mode, from, to, cursor } = place.query;
  // The days are the reader's, which need not be the workspace's.
  const instant = (/** @type {string} */ date, /** @type {string} */ time) =>
    date && new Date(`${date}T${time}`).toJSON();
  const query = {
    agent,
    mode,
    cursor,
    limit: PAGE,
    from: instant(from, "00:00"),
    to: instant(to, "23:59:59.999"),
    ...(status === "all" ? { all: true } : { status }),
  };
  /** A name that is half typed must not take the form away. @type {Paged<"sessions", Session> | Refused} */
  const page = await get(["sessions"], query).catch((error) =>
    error instanceof Refused && error.status < 500 ? error : Promise.reject(error),
  );
  const view = () => [
    h("h1", "Sessions"),
    h(
      "div.filters",
      filter("Agent or glob", "agent", place),
      choice("Status", "status", place, [
        ["", "All that did work"],
        ["all", "All"],
        ...STATUSES.map((word) => /** @type {[string, string]} */ ([word, spaced(word)])),
      ]),
      choice("Kind", "mode", place, [
        ["", "All"],
        ["daemon", "Ticks"],
        ["task", "Tasks"],
        ["chat", "Chats"],
        ["subagent", "Delegations"],
      ]),
      filter("From", "from", place, "date"),
      filter("To", "to", place, "date"),
    ),
    page instanceof Refused ? faint(page.message) : [sessionTable(page.sessions, true), pager(page.nextCursor)],
  ];
  return { title: "Sessions", view };
}
