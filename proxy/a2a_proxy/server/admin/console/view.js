// The address's fragment says what to show, so every view has a link and Back works.

import { el, present } from "./elements.js";

export const PERIODS = { 15: "15 min", 60: "1 hour", 360: "6 hours", 1440: "24 hours" };
export const FILTERS = ["party", "agent", "outcome", "request", "task", "context", "user", "txn"];
const OF_DETAIL = ["timeline", "conversation", "said", "tree", "refusal", "receipt", "at", "steps"];

export function view() {
  const { caller, ...shown } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { party: caller, ...shown }; // Older links have `caller`.
}

const pick = (names, from) => Object.fromEntries(names.map((name) => [name, from[name]]));

export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => present(value)));
export const period = () => (Object.hasOwn(PERIODS, view().minutes) ? view().minutes : "60");
export const filters = (from) => pick(FILTERS, from);
export const isFiltered = (names = FILTERS) => names.some((name) => view()[name]);

// These give changes to the view: other filters, and another dialog.
export const only = (filter) => ({ ...filters(filter), ...opened({}), cursor: null, more: null });
export const opened = (detail) => pick(OF_DETAIL, detail);

export const address = (changes) => `#${query({ ...view(), minutes: period(), ...changes })}`; // A bare # would scroll.
export const link = (key, changes, ...children) => el("a", { href: address(changes), "data-key": key }, ...children);

/** Gives a link that also takes the reader, and the focus, to a section's heading. */
export function jump(section, ...rest) {
  const node = link(...rest);
  node.dataset.jump = section;
  return node;
}

export function choice(isCurrent, ...rest) {
  const node = link(...rest);
  node.ariaCurrent = String(isCurrent);
  return node;
}
