// An agent's events, and one event with the ticks that had it.

import { get, getIfThere, parse, send } from "../api.js";
import { action, choice, field, form, lines } from "../controls.js";
import { h } from "../dom.js";
import { brief, clock, visible } from "../format.js";
import {
  agentLink,
  asText,
  attachments,
  badge,
  facts,
  faint,
  folded,
  link,
  PAGE,
  pager,
  section,
  sessionTable,
  table,
  time,
} from "../parts.js";

/** @type {(event: InboxEvent) => View} */
const state = ({ status, retryAt }) => (retryAt ? [badge("delayed"), `until ${clock(retryAt)}`] : badge(status));

/** @type {(event: InboxEvent) => View} */
function eventActions({ agent, id, status }) {
  const post = (/** @type {string} */ verb) => send(["agents", agent, "inbox", id, verb]);
  return h(
    "div.row.tight",
    status === "dead" && action("Retry", () => post("retry").then(() => "It is pending again.")),
    status !== "archived" && action("Archive", () => post("archive").then(() => "Archived.")),
  );
}

/** @type {(file: File) => Promise<{ name: string, data: string }>} */
const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** @type {(text: string) => unknown} */
function jsonOrText(text) {
  try {
    return parse(text);
  } catch {
    return text || null;
  }
}

/** @type {(name: string, values: FormData) => Promise<string>} */
async function sendEvent(name, values) {
  const files = values.getAll("files").flatMap((file) => (file instanceof File && file.name ? [file] : []));
  const due = String(values.get("due"));
  await send(["agents", name, "inbox"], {
    source: "dashboard",
    summary: values.get("summary"),
    payload: jsonOrText(String(values.get("payload"))),
    notBefore: due ? new Date(due).toISOString() : null,
    attachments: await Promise.all(files.map(encoded)),
  });
  return "Sent.";
}

/** @type {(name: string, place: Place, takesEvents: boolean) => Promise<() => View>} */
export async function inbox(name, place, takesEvents) {
  const { status, cursor } = place.query;
  /** @type {Paged<"events", InboxEvent>} */
  const page = await get(["agents", name, "inbox"], { status, open: true, cursor, limit: PAGE });
  const fields = [
    field("Summary", "summary", { required: true }),
    lines("Payload, as JSON or text", "payload"),
    field("Not before", "due", { type: "datetime-local" }),
    field("Attachments", "files", { type: "file", multiple: true }),
  ];
  /** @type {Record<string, (event: InboxEvent) => View>} */
  const columns = {
    Event: ({ id, summary, type, count }) => [
      link(["agents", name, "inbox", id], brief(summary) || type),
      count > 1 && ` and ${count - 1} more`,
    ],
    Status: (event) => [state(event), event.error && h("small", brief(event.error))],
    From: ({ source }) => source,
    Received: ({ receivedAt }) => time(receivedAt),
    Actions: eventActions,
  };
  return () =>
    section(
      "Events",
      takesEvents &&
        folded(
          "Send an event",
          form("Send", (values) => sendEvent(name, values), fields),
        ),
      h(
        "div.filters",
        choice("Show", "status", place, [
          ["", "All that are not handled"],
          ["pending", "Pending and delayed"],
          ["leased", "Being handled"],
          ["dead", "Dead"],
          ["archived", "Handled"],
        ]),
      ),
      table(page.events, ({ id }) => id, columns, "No events."),
      pager(page.nextCursor),
    );
}

/** @type {(place: Place) => Promise<Page>} */
export async function event({ segments }) {
  /** @type {InboxEvent} */
  const own = await get(segments);
  /** @type {(Session | null)[]} */
  const ticks = await Promise.all((own.sessionIds ?? []).map((id) => getIfThere(["sessions", id])));
  const title = brief(own.summary, 80) || own.type;
  const view = () => [
    h("div.title", h("h1", title), eventActions(own)),
    facts({
      Agent: agentLink(own.agent),
      Status: state(own),
      Type: own.type,
      From: own.source,
      Received: time(own.receivedAt),
      Attempts: own.attempts || null,
    }),
    own.error && h("p.callout.bad", own.error),
    section(
      "Payload",
      own.summary !== title && h("p.text", own.summary),
      own.payload === null ? faint("It has none.") : h("pre", visible(asText(own.payload))),
      attachments(own.attachments),
    ),
    section(
      "Its ticks",
      sessionTable(
        ticks.filter((tick) => tick !== null),
        false,
      ),
    ),
  ];
  return { title, view };
}
