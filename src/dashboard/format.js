// Times, amounts and words, as people read them. Times are on the reader's own clock.

const numbers = new Intl.NumberFormat("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${numbers.format(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(word: string) => string} */
export const spaced = (word) => word.replaceAll("_", " ");

/** @type {(text: string, most?: number) => string} */
export function brief(text, most = 140) {
  const line = text.replace(/\s+/g, " ").trim();
  return line.length > most ? `${line.slice(0, most).toWellFormed()}…` : line;
}

/** Markdown without its marks, for one line of a list. @type {(markdown: string) => string} */
export const gist = (markdown) => brief(markdown.replace(/^#+ |^[-*] |\*\*|`|^[-|: ]+$/gm, "").replaceAll("|", " "));

/** With the characters that could hide or reorder a command spelt out. @type {(text: string) => string} */
export const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);

/** Emoji and several scripts need the joiners. @type {(text: string) => string} */
export const visibleInProse = (text) =>
  text.replaceAll("\r\n", "\n").replace(/[^\u200c\u200d]+/g, (between) => visible(between));

/** @type {(at: Time) => string} */
export function day(at) {
  const date = new Date(at);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString("en-GB", { weekday: "short", day: "numeric", month: "short", year });
}

/** @type {(at: Time, withSeconds?: boolean) => string} */
export const hour = (at, withSeconds = false) =>
  new Date(at).toLocaleTimeString("en-GB", { timeStyle: withSeconds ? "medium" : "short" });

/** Today's has no day. @type {(at: Time) => string} */
export const clock = (at) => (day(at) === day(new Date().toISOString()) ? hour(at) : `${day(at)}, ${hour(at)}`);

/** @type {(first: Time, last: Time | null) => string} */
export function range(first, last) {
  if (!last || clock(first) === clock(last)) return clock(first);
  return `${clock(first)} to ${day(first) === day(last) ? hour(last) : clock(last)}`;
}

/** @type {(milliseconds: number) => string} */
export function length(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 1) return `${Math.round(milliseconds)} ms`;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 129_600 ? `${Math.round(seconds / 3600)} h` : counted(Math.round(seconds / 86_400), "day");
}

/** @type {(session: Session) => string} */
export const took = ({ startedAt, finishedAt }) =>
  startedAt ? length(Math.max(0, (finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt))) : "";

/** @type {(usd: number | null) => string} */
export const dollars = (usd) => (usd === null ? "cost unknown" : `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`);

/** @type {(usage: Usage) => string} */
export function spent({ inputTokens, outputTokens, costUsd, estimated }) {
  const tokens = inputTokens + outputTokens;
  if (tokens === 0) return costUsd === 0 ? "" : dollars(costUsd);
  return `${estimated ? "about " : ""}${dollars(costUsd)}, ${counted(tokens, "token")}`;
}

/** @type {(spend: Spend) => string} */
export const spentToday = ({ knownCostUsd, costUsd }) => dollars(knownCostUsd) + (costUsd === null ? " or more" : "");

/** @type {Record<string, (count: number) => string>} */
const TROUBLES = {
  not_loaded: () => "broken file",
  failed: (count) => counted(count, "failure"),
  dead_events: (count) => counted(count, "dead event"),
  source_down: () => "failing source",
  approval_expired: (count) => counted(count, "expired approval"),
  missed: (count) => counted(count, "missed slot"),
  skipped: (count) => counted(count, "skipped slot"),
};

/** @type {(kind: string, count: number) => string} */
export const troubleInWords = (kind, count) => TROUBLES[kind]?.(count) ?? counted(count, "alert");
