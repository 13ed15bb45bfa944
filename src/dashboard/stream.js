// Word of changes. A browser gives a host six connections, so one tab holds the stream and tells the others.

import { request, scoped, token } from "./api.js";

const BEAT_MS = 1000;

const tabs = new BroadcastChannel(scoped("stream"));
const rank = Math.random();
let heardAt = 0;
/** While this tab holds the stream. @type {AbortController | null} */
let holding = null;

/** The replies that are being written, by session. @type {Map<string, { index: number, text: string }>} */
export const inFlight = new Map();

/** @param {{ type: string, session: string, id: string, index: number, text: string }[]} events */
function hear(events) {
  for (const { type, session, id, index, text } of events) {
    const known = inFlight.get(session);
    if (type === "text") inFlight.set(session, { index, text: (known?.index === index ? known.text : "") + text });
    else if (type === "session") inFlight.delete(id);
    else if (type === "step" && known && index >= known.index) inFlight.delete(session);
  }
  if (events.some(({ type }) => type === "text")) dispatchEvent(new Event("text"));
  if (events.some(({ type }) => type !== "text")) dispatchEvent(new Event("changed"));
}

/** EventSource cannot send the token, so the stream is read here. */
async function hold() {
  holding = new AbortController();
  try {
    const { body } = await request("stream", { signal: holding.signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader?.read(); read?.value; read = await reader?.read()) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop() ?? "";
      const events = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
      tabs.postMessage({ rank, events });
      hear(events);
    }
  } catch {
    // The page's own requests find out what is wrong, and say so.
  }
  holding = null;
  dispatchEvent(new Event("changed"));
}

tabs.onmessage = ({ data }) => {
  heardAt = Date.now();
  if (!holding) hear(data.events);
  else if (data.rank > rank) holding.abort();
};

setInterval(() => {
  // A hidden tab's timers are slowed down, so it would be a poor holder.
  if (document.hidden || !token()) holding?.abort();
  else if (holding) tabs.postMessage({ rank, events: [] });
  else if (Date.now() - heardAt > 2.5 * BEAT_MS) hold();
}, BEAT_MS);
