// Polls one path of the admin API, and announces each change with the event "data".

import { ask } from "./api.js";
import { askAgain, isSignedIn } from "./session.js";
import { view } from "./view.js";

const REFRESH_MS = 3000;
const SLOWEST_MS = 30_000;
const OLD_MS = 10_000;

export const feeds = [];
export let paused = false;

export function togglePause() {
  paused = !paused;
}

const announce = () => dispatchEvent(new Event("data"));

export class Feed {
  data = null; // A failure keeps the last data of the same path.
  at = 0; // when that came
  error = null;
  isLate = false; // An answer is overdue.
  #wanted;
  #polls;
  #path = null;
  #timer;
  #turn = 0;
  #took = 0;
  #wait = REFRESH_MS;

  /** `wanted` gives the path for a view, if that needs one. Unless it `polls`, it asks only once. */
  constructor(wanted, { polls = true } = {}) {
    [this.#wanted, this.#polls] = [wanted, polls];
    feeds.push(this);
  }

  get isWanted() {
    return this.#path !== null;
  }

  /** Tells whether the data may be older than a reader of a live page would think. */
  get isOld() {
    return Boolean(this.data) && (paused || this.isLate || this.error !== null || this.#wait > OLD_MS);
  }

  follow() {
    const path = (isSignedIn && this.#wanted(view())) || null;
    if (path === this.#path) return;
    [this.#path, this.data, this.error, this.isLate, this.#took] = [path, null, null, false, 0];
    this.load();
  }

  refresh() {
    if (this.#polls && !paused && !document.hidden) this.load();
  }

  async load() {
    clearTimeout(this.#timer);
    const [turn, started] = [++this.#turn, performance.now()];
    if (!this.isWanted) return;
    this.#timer = setTimeout(() => this.#markLate(), REFRESH_MS);
    const { data, error = null } = await ask(this.#path);
    if (turn !== this.#turn) return;
    if (error?.status === 401) return askAgain();
    if (data) [this.data, this.at] = [data, Date.now()];
    [this.error, this.isLate] = [error, false];
    this.#plan(error ? 0 : performance.now() - started);
    announce();
  }

  #markLate() {
    this.isLate = true;
    announce();
  }

  /** A query that was slow twice in a row is costly, and is asked less often. Once may have been a stall. */
  #plan(took) {
    this.#wait = Math.min(SLOWEST_MS, Math.max(REFRESH_MS, 10 * Math.min(took, this.#took)));
    this.#took = took;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.refresh(), this.#wait);
  }
}
