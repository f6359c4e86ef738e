// Whether the page is live, and what is wrong with the proxy that serves it.

import { $, el, problem } from "./elements.js";
import { Feed, feeds, paused } from "./feed.js";
import { fill } from "./fill.js";
import { clock } from "./words.js";

const status = new Feed(() => "status");

/** Tells whether the top of the page already gives the cause of a feed's error. */
export const isExplained = (error) =>
  error.message === status.error?.message || (error.status === 503 && Boolean(status.data?.store));

function problems() {
  if (status.error) return [problem(status.error.message)];
  if (status.isLate) return [problem("The proxy does not answer.")];
  const { reload, store, registry, archive } = status.data ?? {};
  const said = (lead, { detail }) => problem(el("b", lead), " ", detail);
  return [
    reload &&
      said(
        `Reloading has failed since ${clock(reload.since)}, so the old config and registry file still apply:`,
        reload,
      ),
    store && said("The store is down:", store),
    registry && said("The registry is down:", registry),
    archive && said("The archive is failing:", archive),
  ].filter(Boolean);
}

function health() {
  if (paused) return el("span.key", "Paused");
  if (status.error || status.isLate) return el("span.key.refused", "Retrying");
  if (!status.data) return el("span.key", "Loading…");
  // A filter that cannot be read, or a conversation that is too long, is no fault of the proxy.
  const isFailing = feeds.some(({ error }) => error && ![400, 413].includes(error.status));
  return isFailing || problems().length ? el("span.key.refused", "Degraded") : el("span.key.answered", "Live");
}

export function drawStatus() {
  fill($("#status"), health());
  fill($("#pause"), paused ? "Resume" : "Pause");
  fill($("#problems"), problems());
  fill($("#about"), status.data && `Version ${status.data.version}, served by ${status.data.replica}`);
}
