// The address's fragment says what to show, so every view has a link and Back works.

import { el, present } from "./elements.js";

export const PERIODS = { 15: "15 min", 60: "1 hour", 360: "6 hours", 1440: "24 hours" };
export const FILTERS = ["caller", "agent", "outcome", "task", "context", "user", "txn"];

export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => present(value)));
export const address = (changes) => `#${query({ ...view(), minutes: period(), ...changes })}`; // a bare # would scroll
export const link = (key, changes, ...children) => el("a", { href: address(changes), "data-key": key }, ...children);
export const filters = (from) => Object.fromEntries(FILTERS.map((name) => [name, from[name]]));
export const only = (filter) => ({ ...filters(filter), cursor: null });
export const period = () => (Object.hasOwn(PERIODS, view().minutes) ? view().minutes : "60");
