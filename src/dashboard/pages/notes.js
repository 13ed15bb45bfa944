// Memory: an agent's, or the global one.

import { get, send } from "../api.js";
import { action, field, filter, form, lines } from "../controls.js";
import { h } from "../dom.js";
import { brief } from "../format.js";
import { faint, folded, PAGE, pager, section, table, time } from "../parts.js";

const MOST_FOUND = 100;

/** @type {(place: Place, agent?: string) => Promise<() => View>} */
export async function noteList(place, agent) {
  const { q, cursor } = place.query;
  /** @type {Paged<"entries", Note>} */
  const page = await get(["memory"], { agent, q, cursor, limit: q ? MOST_FOUND : PAGE });
  const add = (/** @type {FormData} */ values) =>
    send(["memory"], { agent, content: values.get("content"), subject: values.get("subject") || null }).then(
      () => "Saved.",
    );
  /** @type {Record<string, (note: Note) => View>} */
  const columns = {
    Note: ({ subject, content }) => h("span.text", subject && h("strong", `${subject}: `), content),
    By: ({ author }) => author,
    When: ({ createdAt }) => time(createdAt),
    Actions: ({ id, content }) =>
      action("Forget", () => send(["memory", id], {}, "DELETE").then(() => "Forgotten."), {
        warning: `Forget this for good?\n\n${brief(content)}`,
      }),
  };
  return () =>
    section(
      agent ? "Its notes" : "Global notes",
      folded(
        "Add a note",
        form("Save", add, lines("Note", "content", { required: true }), field("Whom or what it is about", "subject")),
      ),
      h("div.filters", filter("Search", "q", place)),
      table(page.entries, ({ id }) => id, columns, "No notes."),
      page.entries.length === MOST_FOUND && faint(`These are the best ${MOST_FOUND}. More words narrow them down.`),
      pager(page.nextCursor),
    );
}

/** @type {(place: Place) => Promise<Page>} */
export async function notes(place) {
  const list = await noteList(place);
  return {
    title: "Notes",
    view: () => [h("h1", "Notes"), faint("Every agent can read these. An agent's own are on its page."), list()],
  };
}
