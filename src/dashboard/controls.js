// Buttons and forms, and the notice of how they went.

import { h, patch } from "./dom.js";
import { refine } from "./place.js";

const NOTICE_MS = 5000;
/** How long a button that has moved under the pointer takes no click, which was meant for another. */
const SETTLE_MS = 1000;

let noticeTimer = 0;
let pointer = { x: -1, y: -1 };
/** @type {{ button: Element | null, until: number }} */
let unsettled = { button: null, until: 0 };

for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
  addEventListener(type, ({ clientX, clientY }) => {
    pointer = { x: clientX, y: clientY };
  });
}

/** @param {() => void} paint */
export function mindingThePointer(paint) {
  const underPointer = () => document.elementFromPoint(pointer.x, pointer.y)?.closest("button") ?? null;
  const before = underPointer();
  paint();
  const after = underPointer();
  if (after && after !== before) unsettled = { button: after, until: Date.now() + SETTLE_MS };
}

/** An error stays until it is closed. @type {(text: string, isError?: boolean) => void} */
function notify(text, isError = false) {
  const notice = /** @type {HTMLElement} */ (document.querySelector("#notice"));
  const close = () => patch(notice, null);
  patch(
    notice,
    text && h(isError ? "p.bad" : "p", text, isError && h("button", { type: "button", onclick: close }, "Close")),
  );
  clearTimeout(noticeTimer);
  if (!isError) noticeTimer = setTimeout(close, NOTICE_MS);
}

/** @type {WeakSet<Element>} */
const busy = new WeakSet();

/** `work` gives what to say. Returns whether it went well. @type {(control: Element, work: () => Promise<string>) => Promise<boolean>} */
async function attempt(control, work) {
  if (busy.has(control)) return false;
  busy.add(control);
  try {
    notify(await work());
    return true;
  } catch (error) {
    notify(error instanceof Error ? error.message : String(error), true);
    return false;
  } finally {
    busy.delete(control);
    dispatchEvent(new Event("stale"));
  }
}

/** @type {(label: string, work: () => Promise<string>, options?: { warning?: string, isMain?: boolean }) => View} */
export function action(label, work, { warning, isMain } = {}) {
  // `detail` counts the clicks in a row, and is 0 for a key, which follows the focus and not the pointer.
  const onclick = (/** @type {MouseEvent & { currentTarget: Element }} */ { currentTarget, detail }) => {
    const wasNotMeant =
      detail > 1 || (detail === 1 && currentTarget === unsettled.button && Date.now() < unsettled.until);
    if (!wasNotMeant && (!warning || confirm(warning))) attempt(currentTarget, work);
  };
  return h(isMain ? "button.main" : "button", { type: "button", onclick }, label);
}

/** @type {(label: string, work: (values: FormData) => Promise<string>, ...fields: View[]) => View} */
export function form(label, work, ...fields) {
  const onsubmit = async (/** @type {SubmitEvent & { currentTarget: HTMLFormElement }} */ event) => {
    event.preventDefault();
    const { currentTarget } = event;
    if (await attempt(currentTarget, () => work(new FormData(currentTarget)))) currentTarget.reset();
  };
  return h("form", { key: label, onsubmit }, fields, h("button.main", { type: "submit" }, label));
}

/** @type {(label: string, name: string, props?: import("./dom.js").Props) => View} */
export const field = (label, name, props = {}) =>
  h("label", label, h("input", { name, autocomplete: "off", ...props }));

/** @type {(label: string, name: string, props?: import("./dom.js").Props, text?: string) => View} */
export const lines = (label, name, props = {}, text = "") =>
  h("label", label, h("textarea", { name, rows: 3, ...props }, text));

/** @type {(label: string, name: string) => View} */
export const checkbox = (label, name) => h("label.beside", h("input", { type: "checkbox", name }), label);

/** A field that is a part of the address. @type {(label: string, name: string, place: Place, type?: string) => View} */
export const filter = (label, name, { query }, type = "search") =>
  field(label, name, { type, value: query[name], oninput: ({ target }) => refine({ [name]: target.value }) });

/** @type {(label: string, name: string, place: Place, choices: [string, string][]) => View} */
export function choice(label, name, { query }, choices) {
  const options = choices.map(([value, words]) => h("option", { value }, words));
  return h(
    "label",
    label,
    h("select", { value: query[name] ?? "", onchange: ({ target }) => refine({ [name]: target.value }) }, options),
  );
}
