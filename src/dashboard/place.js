// Addresses. All that a page shows follows from its own, so any view can be linked to.

/** @type {(segments: string[], query?: Query) => string} */
export function path(segments, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return segments.map(encodeURIComponent).join("/") + (search && `?${search}`);
}

/** @type {(segments: string[], query?: Query) => string} */
export const href = (segments, query) => `#/${path(segments, query)}`;

/** @type {() => Place} */
export function here() {
  const [route, search] = location.hash.replace(/^#\/?/, "").split("?");
  const decode = (/** @type {string} */ segment) => new URLSearchParams(`s=${segment}`).get("s") ?? "";
  return { segments: route.split("/").map(decode), query: Object.fromEntries(new URLSearchParams(search)) };
}

/** @type {(changes: Query) => string} */
export const hereWith = (changes) => href(here().segments, { ...here().query, ...changes });

/** Narrows the page that is shown, from its first item, without a new entry in the history. */
export function refine(/** @type {Query} */ changes) {
  history.replaceState(history.state, "", hereWith({ cursor: null, offset: null, ...changes }));
  dispatchEvent(new Event("stale"));
}
