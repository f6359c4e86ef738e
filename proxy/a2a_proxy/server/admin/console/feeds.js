// Polls the admin API for what the view shows.

import { el, faint } from "./elements.js";
import { filters, period, query, view } from "./view.js";
import { shortened } from "./words.js";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 15_000;
const PAGE = 25;
const MAX_AGENTS = 200;
const MAX_STEPS = 200;

export let paused = false;

export function togglePause() {
  paused = !paused;
}

/** Polls the path that `wanted` gives for the view. A failure keeps that path's last data. */
class Feed {
  data = null;
  error = null;
  #wanted;
  #path;
  #pathOfData;
  #timer;
  #turn = 0;

  constructor(wanted) {
    this.#wanted = wanted;
  }

  follow() {
    const path = this.#wanted(view());
    if (path === this.#path) return;
    this.#path = path;
    this.load();
  }

  async load() {
    clearTimeout(this.#timer);
    const [turn, started] = [++this.#turn, performance.now()];
    const [data, error] = this.#path ? await get(this.#path).then((data) => [data], (error) => [null, error]) : [];
    if (turn !== this.#turn) return;
    if (data || this.#pathOfData !== this.#path) [this.data, this.#pathOfData] = [data, this.#path];
    this.error = error;
    const took = error ? 0 : performance.now() - started; // a costly query is asked less often
    this.#timer = setTimeout(() => paused || document.hidden || this.load(), Math.max(REFRESH_MS, 10 * took));
    agents = knownAgents();
    dispatchEvent(new Event("data"));
  }
}

async function get(path) {
  // Not the document's own base, which may hold a password that `fetch` would refuse.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  if (!reply) throw new Error("The proxy does not answer.");
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new Error(body?.error?.message ?? `The proxy answered with HTTP ${reply.status}.`);
}

export const feeds = {
  traffic: new Feed(() => `stats?minutes=${period()}`),
  agents: new Feed(() => `agents?limit=${MAX_AGENTS}`),
  receipts: new Feed((view) => `receipts?${query({ ...filters(view), cursor: view.cursor, limit: PAGE })}`),
  detail: new Feed(({ timeline, at }) => {
    const asked = timeline ? { task: timeline } : { since: at, until: at };
    return (timeline || at) && `receipts?${query({ ...asked, limit: MAX_STEPS })}`;
  }),
};

/** The config's agents and then the registry's, by DID. */
function knownAgents() {
  const { local = [], items = [] } = feeds.agents.data ?? {};
  const agents = new Map(local.map((own) => [own.did, { did: own.did, name: own.name, own }]));
  for (const record of items) {
    const { did, name } = record;
    agents.set(did, { ...agents.get(did), did, name: typeof name === "string" && name ? name : did, record });
  }
  return agents;
}

export let agents = knownAgents();

/** Names need not be unique, so only one that is stands for a DID in the filter. */
export function didOf(name) {
  const named = [...agents.values()].filter((agent) => agent.name === name);
  return named.length === 1 ? named[0].did : name;
}

export function party(id) {
  if (!id) return faint("anonymous");
  const name = agents.get(id)?.name ?? id;
  return el(name === id ? "code" : "bdi", { title: id }, shortened(name, name === id ? 22 : 40));
}
