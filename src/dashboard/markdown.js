// The server turns Markdown into HTML. Here that is only read, in a document that runs and loads nothing, and what is
// on the list is built anew.

import { h } from "./dom.js";

const KEPT = "p br hr em strong del code pre blockquote ul ol li table thead tbody tr th td".split(" ");
const policy =
  typeof trustedTypes === "undefined" ? null : trustedTypes.createPolicy("markdown", { createHTML: String });

/** @type {(node: Node) => View} */
function rebuilt(node) {
  if (!(node instanceof Element)) return node.textContent;
  const name = node.localName;
  const children = [...node.childNodes].map(rebuilt);
  const href = node.getAttribute("href") ?? "";
  if (name === "a" && /^(https?|mailto):/i.test(href))
    return h("a", { href, rel: "noreferrer", target: "_blank" }, children);
  // A report's headings are no part of the page's outline.
  if (/^h[1-6]$/.test(name)) return h(`p.heading.${name}`, children);
  if (name === "table") return h("div.scrolls", { tabindex: 0 }, h("table", children));
  return KEPT.includes(name) ? h(name, { start: node.getAttribute("start") }, children) : children;
}

/** @type {(html: string) => View} */
export function markdown(html) {
  const { body } = new DOMParser().parseFromString(policy?.createHTML(html) ?? html, "text/html");
  return h("div.markdown", [...body.childNodes].map(rebuilt));
}
