// Builds elements. Strangers write much of the data, so it enters the page only through `el`, as text.

export const $ = (selector) => document.querySelector(selector);

/** `el("a.name", {href}, ...children)`. Strings become text, and empty children and attributes are left out. */
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) if (present(value)) node.setAttribute(name, value);
  for (const child of nodes(children)) node.append(child);
  return node;
}

export const present = (value) => value !== undefined && value !== null && value !== false && value !== "";

export const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(present)
    .map((each) => (each instanceof Node ? each : new Text(visible(each))));

/** Spells out characters that could hide text or turn it around. */
export const visible = (value) =>
  String(value).replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function sized(node, share) {
  node.style.setProperty("--share", `${(100 * share).toFixed(2)}%`);
  return node;
}

/** `keyOf` names an item, so that its row stays the same element when others come before it. */
export function table(headings, items, keyOf, cellsOf) {
  const cell = (content, index) => el("td", { "data-label": headings[index] }, content);
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        headings.map((heading) => el("th", { scope: "col" }, heading)),
      ),
    ),
    el(
      "tbody",
      items.map((item) => el("tr", { "data-key": keyOf(item) }, cellsOf(item).map(cell))),
    ),
  );
}

/** Lists names with their values, but for those that have none. */
export const pairs = (entries) =>
  Object.entries(entries)
    .filter(([, value]) => present(value))
    .map(([name, value]) => el("div", { "data-key": name }, el("dt", name), el("dd", value)));

export const code = (text) => present(text) && el("code", String(text));
export const clipped = (text) => el("bdi.clipped", { title: text }, String(text));
export const tag = (text, title) => el("span.tag", { title }, text);
export const empty = (...text) => el("p.empty", ...text);
export const note = (...text) => el("p.note", ...text);
export const problem = (...text) => el("p.problem", ...text);
export const faint = (...text) => el("span.faint", ...text);
export const none = () => el("span.faint.none", "–");
