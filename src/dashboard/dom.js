// Pages are described as tags, and the document is changed only where it differs. Focus, typing, a selection and
// scrolling therefore outlast a refresh. Text is only ever a text node.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props */

export class Tag {
  /** @param {string} selector @param {Props} props @param {View} children */
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
  }
}

/**
 * The prop `key` tells it from its siblings, and one that starts with `on` is a listener.
 * @param {string} selector A tag's name, and then any classes, as in `p.faint`.
 * @param {Props | View} [props]
 * @param {View[]} children
 */
export function h(selector, props, ...children) {
  const isProps = typeof props === "object" && props !== null && !(props instanceof Tag) && !Array.isArray(props);
  return isProps ? new Tag(selector, props, children) : new Tag(selector, {}, [props, children]);
}

/** @type {WeakMap<Node, Tag>} */
const described = new WeakMap();

/** @type {(view: View) => (Tag | string)[]} */
function flat(view) {
  if (Array.isArray(view)) return view.flatMap(flat);
  if (view instanceof Tag) return [view];
  return view || view === 0 ? [String(view)] : [];
}

/** @type {(view: Tag | string | undefined) => string} */
const identity = (view) => (view instanceof Tag ? `${view.selector} ${view.props.key ?? ""}` : "text");

/** @type {(view: Tag | string) => ChildNode} */
function create(view) {
  if (typeof view === "string") return document.createTextNode(view);
  const [name, ...classes] = view.selector.split(".");
  const element = document.createElement(name);
  if (classes.length > 0) element.className = classes.join(" ");
  return element;
}

/** @type {(element: HTMLElement, name: string, value: Props[string]) => void} */
function setProp(element, name, value) {
  if (name.startsWith("on") || name === "value") Reflect.set(element, name, value ?? "");
  // Through the object model, since the page's policy allows no style attribute.
  else if (name.startsWith("--")) element.style.setProperty(name, String(value));
  else if (value === false || value === null || value === undefined) element.removeAttribute(name);
  else if (name !== "key") element.setAttribute(name, value === true ? "" : String(value));
}

/** A prop is written only when its description changes, so what the reader has typed or opened stays. */
function update(/** @type {ChildNode} */ node, /** @type {Tag | string} */ view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
  } else if (node instanceof HTMLElement) {
    const before = described.get(node)?.props ?? {};
    described.set(node, view);
    patch(node, view.children);
    for (const name of Object.keys({ ...before, ...view.props })) {
      const isBeingTyped = name === "value" && node === document.activeElement;
      if (before[name] !== view.props[name] && !isBeingTyped) setProp(node, name, view.props[name]);
    }
  }
  return node;
}

/** @type {(parent: HTMLElement, view: View) => void} */
export function patch(parent, view) {
  const old = [...parent.childNodes];
  const spare = Map.groupBy(old, (node) => identity(described.get(node)));
  let nodes = flat(view).map((each) => update(spare.get(identity(each))?.shift() ?? create(each), each));
  for (const unused of [...spare.values()].flat()) unused.remove();
  // Under a mouse, a list keeps its order and grows only at its end.
  if (parent.matches("[data-calm]:hover") && matchMedia("(hover: hover)").matches) {
    nodes = [...new Set([...parent.childNodes, ...nodes])];
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
