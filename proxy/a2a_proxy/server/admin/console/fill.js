// Updates the page in place. What stays keeps its node, and so the reader's focus, selection and place.

import { nodes } from "./elements.js";

/** Gives a node these children. Each takes over the old one that has its `data-key`, or else its place. */
export function fill(node, ...children) {
  const old = new Map(named([...node.childNodes]));
  const next = named(nodes(children)).map(([name, child]) => (old.has(name) ? update(old.get(name), child) : child));
  const staying = new Set(next);
  for (const child of old.values()) if (!staying.has(child)) child.remove();
  next.forEach((child, index) => child === node.childNodes[index] || node.insertBefore(child, node.childNodes[index]));
}

function named(children) {
  const uses = new Map();
  return children.map((child) => {
    const kind = `${child.nodeName} ${child.dataset?.key}`;
    uses.set(kind, (uses.get(kind) ?? 0) + 1);
    return [`${uses.get(kind)} ${kind}`, child];
  });
}

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node instanceof Text) return wanted;
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (name === "style")
      node.style.cssText = value; // The content policy forbids setting that attribute.
    else node.setAttribute(name, value);
  }
  fill(node, [...wanted.childNodes]);
  return node;
}
