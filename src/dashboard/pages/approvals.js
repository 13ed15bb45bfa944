// Calls and questions that wait for a person.

import { get, parse, send } from "../api.js";
import { action, field, form, lines } from "../controls.js";
import { h } from "../dom.js";
import { brief, clock, visible, visibleInProse } from "../format.js";
import { agentLink, argumentList, asText, exposure, faint, folded, link, pager } from "../parts.js";

/** @type {(approval: Approval, body: unknown, said: string) => Promise<string>} */
async function decide({ id }, body, said) {
  await send(["approvals", id], body);
  return said;
}

/** @type {(name: string, text: string) => unknown} */
function parsed(name, text) {
  try {
    return parse(text);
  } catch {
    throw new Error(`${name} must stay JSON, such as a number or a list. Nothing was approved.`);
  }
}

/** @type {(approval: Approval) => View} */
function editor(approval) {
  const old = Object.entries(approval.arguments);
  const submit = (/** @type {FormData} */ values) => {
    const edited = old.map(([name, value]) => {
      const text = String(values.get(name));
      // A field changes line ends by itself, which is no edit.
      if (text === asText(value).replaceAll("\r\n", "\n")) return [name, value];
      return [name, typeof value === "string" ? text : parsed(name, text)];
    });
    return decide(approval, { decision: "approve", arguments: Object.fromEntries(edited) }, "Approved as edited.");
  };
  const fields = old.map(([name, value]) =>
    lines(name, name, { spellcheck: "false", rows: Math.min(20, asText(value).split("\n").length + 1) }, asText(value)),
  );
  return h("div.editor", folded("Edit", form("Approve as edited", submit, fields)));
}

/** @type {(approval: Approval) => View} */
export function approvalCard(approval) {
  const { id, agent, tool, question, cause, note, sessionId, expiresAt, parameters } = approval;
  const answer = (/** @type {unknown} */ text) => decide(approval, { answer: text }, "Answered.");
  const deny = (/** @type {unknown} */ reason) => decide(approval, { decision: "deny", reason }, "Denied.");
  const ofQuestion = question && [
    h("p.text", visibleInProse(question.text)),
    h(
      "div.row",
      question.choices.map((choice) => action(choice, () => answer(choice))),
    ),
    form("Answer", (values) => answer(values.get("answer")), field("Your answer", "answer", { required: true })),
  ];
  const ofCall = () => [
    note && h("p.text", visible(note)),
    argumentList(approval.arguments),
    h(
      "div.row.unedited",
      action("Approve", () => decide(approval, { decision: "approve" }, "Approved."), { isMain: true }),
      action("Deny", () => deny(null)),
    ),
    parameters !== undefined && editor(approval),
    folded(
      "Deny with a reason",
      form(
        "Send the denial",
        (values) => deny(values.get("reason")),
        field("The model is told", "reason", { required: true }),
      ),
    ),
  ];
  return h(
    "article.card",
    { key: id },
    h("h3", agentLink(agent), question ? " asks" : [" wants to run ", h("code", tool)]),
    faint(
      link(["sessions", sessionId], "Its session"),
      cause ? ` was started by ${cause}, and` : "",
      ` waits until ${clock(expiresAt)}.`,
    ),
    exposure(approval.exposure),
    ofQuestion ?? ofCall(),
  );
}

/** Among other things. What is too long for that cannot be approved from here. @type {(approval: Approval) => View} */
export function shortApprovalCard(approval) {
  const { id, agent, tool, sessionId } = approval;
  const text = Object.values(approval.arguments).map(asText).join("\n");
  if (text.length < 800 && text.split("\n").length <= 12) return approvalCard(approval);
  return h(
    "article.card",
    { key: id },
    h("h3", agentLink(agent), " wants to run ", h("code", tool)),
    h("pre", visible(brief(text, 200))),
    h("p", link(["sessions", sessionId], "Read all of it, and decide")),
  );
}

/** @type {(place: Place) => Promise<Page>} */
export async function approvals({ query }) {
  /** @type {Paged<"approvals", Approval>} */
  const page = await get(["approvals"], { cursor: query.cursor, limit: 10 });
  const view = () => [
    h("h1", "Waiting for you"),
    h("h2.unseen", "Calls and questions"),
    page.approvals.length > 0 ? h("div", page.approvals.map(approvalCard)) : faint("Nothing waits."),
    pager(page.nextCursor),
  ];
  return { title: "Waiting", view };
}
