// The token, and requests with it.

import { path } from "./place.js";

const TIMEOUT_MS = 30_000;

export class SignedOut extends Error {}
export class Unreachable extends Error {}
export class Refused extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Several servers may stand behind one host, each under its own path. */
export const scoped = (/** @type {string} */ name) => `${name} ${location.pathname}`;

// The next program to listen on this port could read localStorage, so it is used only if the reader asks for that.
export const token = () => sessionStorage.getItem(scoped("token")) ?? localStorage.getItem(scoped("token"));

const tabs = new BroadcastChannel(scoped("token"));

/** @type {(value: string, lasts?: boolean) => void} */
export function signIn(value, lasts = false) {
  (lasts ? localStorage : sessionStorage).setItem(scoped("token"), value);
  dispatchEvent(new Event("stale"));
}

function forget() {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(scoped("token"));
  dispatchEvent(new Event("stale"));
}

export function signOut() {
  tabs.postMessage({ signedOut: true });
  forget();
}

tabs.onmessage = ({ data }) => {
  if (data.signedOut) forget();
  else if (data.wanted && token()) tabs.postMessage({ token: token() });
  else if (data.token && !token()) signIn(data.token);
};

/** A link that is opened in a new tab gets the token from a tab that has it. */
export function askOtherTabs() {
  if (!token()) tabs.postMessage({ wanted: true });
}

/** @type {(route: string, options?: RequestInit, bearer?: string | null) => Promise<Response>} */
export async function request(route, options = {}, bearer = token()) {
  // A header cannot hold any other character, and no token does.
  if (!bearer || !/^[ -~]+$/.test(bearer)) throw new SignedOut();
  const headers = { authorization: `Bearer ${bearer}` };
  const response = await fetch(route, { signal: AbortSignal.timeout(TIMEOUT_MS), headers, ...options }).catch(() => {
    throw new Unreachable("The server does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new SignedOut();
  // A proxy answers in its own words for a server that is down.
  const said = await response.json().catch(() => null);
  if (!said?.error) throw new Unreachable(`The server does not answer (${response.status}).`);
  throw new Refused(said.error.message, response.status);
}

/** A whole number that JavaScript would round, such as a long id, keeps its digits. @type {(text: string) => any} */
export const parse = (text) =>
  JSON.parse(text, (_, value, /** @type {{ source?: string }} */ { source = "" } = {}) =>
    /^-?\d{16,}$/.test(source) ? /** @type {any} */ (JSON).rawJSON(source) : value,
  );

/** @type {(segments: string[], query?: Query) => Promise<any>} */
export const get = async (segments, query) => parse(await (await request(path(segments, query))).text());

/** Null for what is gone, or does not load. @type {(segments: string[], query?: Query) => Promise<any>} */
export const getIfThere = (segments, query) =>
  get(segments, query).catch((error) => {
    if (error instanceof Refused && [404, 409].includes(error.status)) return null;
    throw error;
  });

/** @type {(segments: string[], body?: unknown, method?: string) => Promise<any>} */
export const send = async (segments, body = {}, method = "POST") =>
  (await request(path(segments), { method, body: JSON.stringify(body) })).json();
