// One session: how it ended first, and then each step.

import { get, getIfThere, send } from "../api.js";
import { action, form, lines } from "../controls.js";
import { h } from "../dom.js";
import { brief, clock, hour, length, spaced, spent, took } from "../format.js";
import { markdown } from "../markdown.js";
import {
  agentLink,
  argumentList,
  attachments,
  badge,
  deliveries,
  exposure,
  facts,
  folded,
  link,
  section,
  startedBy,
  when,
} from "../parts.js";
import { href } from "../place.js";
import { inFlight } from "../stream.js";
import { approvalCard } from "./approvals.js";

/** Output that is longer is folded. */
const SHOWN_LINES = 15;

/** @type {(agent: string, about: { sessionId?: string, fromSessionId?: string }) => View} */
export function chatForm(agent, about) {
  const submit = async (/** @type {FormData} */ values) => {
    const { sessionId } = await send(["agents", agent, "chat"], {
      message: values.get("message"),
      wait: false,
      ...about,
    });
    location.hash = href(["sessions", sessionId]);
    return "";
  };
  return form("Send", submit, lines("Message", "message", { required: true }));
}

/** @type {(message: Message) => View} */
function content({ role, content: text, html, delegateId }) {
  if (delegateId) return h("p", link(["sessions", delegateId], "See the delegate's session"));
  if (html) return markdown(html);
  if (!text) return null;
  if (role === "note") return h("p.text", text);
  const count = text.split("\n").length;
  const isLong = role === "system" || count > SHOWN_LINES || text.length > 100 * SHOWN_LINES;
  return isLong ? folded(brief(text, 80), h("pre", text)) : h("pre", text);
}

/** @type {(message: Message, index: number) => View} */
function step(message, index) {
  const { role, name, at, durationMs, usage, isError, denial, toolCalls = [], ruling } = message;
  const speaker = { system: "Instructions", user: "Prompt", assistant: "Agent", note: "tickd" }[role] ?? name ?? role;
  const details = [hour(at, true), durationMs && length(durationMs), usage && spent(usage)].filter(Boolean).join(" · ");
  return h(
    `li.step.${isError ? "bad" : role}`,
    { key: index },
    h("p.speaker", h("strong", speaker), " ", isError && badge("failed"), h("span.faint", details)),
    content(message),
    toolCalls.map((call) => h("div", h("p", "Calls ", h("code", call.name)), argumentList(call.arguments))),
    ruling?.arguments !== undefined && [h("p", "It ran with these arguments instead:"), argumentList(ruling.arguments)],
    attachments(message.attachments),
    denial && h("p.callout.wary.text", denial),
  );
}

/** @type {(session: Transcript) => View} */
function ending({ resultHtml, error, reason, retryAt, mode }) {
  if (retryAt) return h("p.callout.wary", `It tries again at ${clock(retryAt)}. ${error}`);
  if (error) return section(`Why: ${spaced(reason ?? "")}`, h("pre", error));
  return resultHtml && mode !== "chat" && section("Result", h("div.card", markdown(resultHtml)));
}

/** @type {(session: Transcript) => View} */
function cancel({ id, parentId, agent }) {
  const warning = parentId
    ? "This is a delegate. Cancelling it also cancels the session that called it."
    : `Cancel this session of ${agent}?`;
  return action("Cancel", () => send(["sessions", id, "cancel"]).then(() => "Cancelled."), { warning });
}

/** @type {(place: Place) => Promise<Page>} */
export async function session({ segments }) {
  /** @type {Transcript} */
  const own = await get(segments, { html: true });
  const isOpen = own.finishedAt === null;
  /** @type {[Agent | null, Paged<"approvals", Approval> | null]} */
  const [agent, waiting] = await Promise.all([
    getIfThere(["agents", own.agent]),
    isOpen ? get(["approvals"], { limit: 1000 }) : null,
  ]);
  const related = [own.id, ...own.messages.map(({ delegateId }) => delegateId)];
  const asked = waiting?.approvals.filter(({ sessionId }) => related.includes(sessionId)) ?? [];
  const eventLinks = own.eventIds?.map((id, index) => [
    link(["agents", own.agent, "inbox", id], `event ${index + 1}`),
    " ",
  ]);
  const steps = own.messages.map(step);
  const result = ending(own);
  const view = () => {
    const writing = isOpen && inFlight.get(own.id)?.text;
    return [
      h(
        "div.title",
        h("h1", agentLink(own.agent), " ", badge(own.status), own.scripted && badge("scripted")),
        isOpen && cancel(own),
      ),
      facts({
        When: when(own),
        "Started by": own.parentId ? link(["sessions", own.parentId], "its caller") : startedBy(own),
        Events: eventLinks,
        Took: took(own),
        Spent: spent(own.usage),
        Model: own.model,
        Version: own.version && h("code", own.version),
        Delivery: deliveries(own.deliveries),
      }),
      result,
      asked.length > 0 && section("Waiting for you", asked.map(approvalCard)),
      own.status === "waiting" &&
        !own.retryAt &&
        asked.length === 0 &&
        h("p.callout.wary", "A delegate further down ", link(["approvals"], "waits for you"), "."),
      exposure(own.exposure),
      steps.length > 0 &&
        section(
          "Steps",
          h(
            "ol.steps",
            steps,
            writing &&
              h(
                "li.step.assistant",
                { key: "writing" },
                h("p.speaker", h("strong", "Agent"), " is writing"),
                h("p.text", writing),
              ),
          ),
        ),
      !isOpen &&
        agent?.model &&
        own.startedAt &&
        (own.mode === "chat"
          ? section("Go on", chatForm(own.agent, { sessionId: own.id }))
          : folded("Ask about this session", chatForm(own.agent, { fromSessionId: own.id }))),
    ];
  };
  return { title: `${own.agent}, ${when(own)}`, view, grows: isOpen && own.mode === "chat" };
}
