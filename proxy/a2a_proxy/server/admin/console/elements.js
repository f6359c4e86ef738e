// Builds elements. Strangers write much of the data, so it enters the page only through `el`, as text.

export const $ = (selector) => document.querySelector(selector);

/** `el("a.name", {href}, ...children)`. Strings become text, and empty children are left out. */
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(present).map((each) => (each instanceof Node ? each : visible(each))));
  return node;
}

export const present = (value) => value !== undefined && value !== null && value !== false && value !== "";

/** Spells out characters that could hide text or turn it around. */
const visible = (value) =>
  String(value).replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function sized(node, share) {
  node.style.setProperty("--share", `${(100 * share).toFixed(2)}%`);
  return node;
}

/** Replaces a node's children if they differ, without taking the reader's focus, selection or place. */
export function fill(node, ...children) {
  const next = node.cloneNode();
  next.append(...children.flat().filter(present));
  const selection = getSelection();
  if (next.isEqualNode(node) || (!selection.isCollapsed && node.contains(selection.anchorNode))) return;
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...next.childNodes);
  focus(node, focused);
}

export function focus(node, key) {
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export function table(headings, rows) {
  const cell = (content, index) => el("td", { "data-label": headings[index] }, content);
  return el("table",
    el("thead", el("tr", headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", rows.map((row) => el("tr", row.map(cell)))));
}

export const pairs = (entries) => entries.map(([name, value]) => el("div", el("dt", name), el("dd", value)));
export const empty = (text) => el("p.empty", text);
export const faint = (text) => el("span.faint", text);
export const none = () => el("span.faint.none", "–");
