// Shows parties by their names. A DID that the list of agents lacks is looked up once it has been shown.

import { clipped, el, faint, visible } from "./elements.js";
import { Feed } from "./feed.js";
import { query } from "./view.js";
import { shortened } from "./words.js";

const MAX_AGENTS = 200;
const MAX_LOOKUPS = 100;
const MAX_QUERY = 6000;
const REGISTRABLE = /^(did|key|jwt):[!-~]{1,300}$/;

let listedNames = new Map();
let foundNames = new Map();
const unlisted = new Set();

export const listed = new Feed(() => `agents?limit=${MAX_AGENTS}`);

const lookups = new Feed(() => {
  const asked = new URLSearchParams();
  for (const did of unlisted) if (asked.size < MAX_LOOKUPS && `${asked}`.length < MAX_QUERY) asked.append("did", did);
  return asked.size > 0 && `agents?${asked}`;
});

export const searched = new Feed(({ find }) => find && `agents?${query({ q: find, limit: MAX_AGENTS })}`);

/** Returns the config's agents and then the registry's, each with its `own` settings and its `record`. */
export function agentsIn({ local = [], items = [] }) {
  const agents = new Map(local.map((own) => [own.did, { did: own.did, own, record: own.record }]));
  for (const record of items) agents.set(record.did, { ...agents.get(record.did), did: record.did, record });
  const nameOf = ({ own, record }) => (typeof record?.name === "string" && record.name) || own?.name;
  return [...agents.values()].map((agent) => ({ ...agent, name: nameOf(agent) }));
}

/** Runs `draw` with the names that are known, and then asks for those that it lacked. */
export function withNames(draw) {
  const namesIn = (feed) => agentsIn(feed.data ?? {}).map(({ did, name }) => [did, name]);
  listedNames = new Map([...namesIn(searched), ...namesIn(listed)]);
  if (lookups.data) foundNames = new Map(namesIn(lookups)); // They stay while the next lookup is under way.
  unlisted.clear();
  draw();
  lookups.follow();
}

function nameOf(id) {
  if (listed.data && !listedNames.has(id) && REGISTRABLE.test(id)) unlisted.add(id);
  return listedNames.get(id) ?? foundNames.get(id);
}

/** The end of a token's name is its subject, which says the most. */
const brief = (id) => shortened(id.startsWith("jwt:") ? id.slice(id.indexOf("#") + 1) : id, 20);

export function party(id) {
  if (!id) return faint("anonymous");
  return nameOf(id) ? el("bdi.clipped", { title: id }, nameOf(id)) : el("code.clipped", { title: id }, brief(id));
}

/** Shows a party's name, and all of its id. */
export const wholeParty = (id) => (id ? [nameOf(id) && [clipped(nameOf(id)), " "], whole(id)] : party(id));

export const whole = (id) => id && [el("code.whole", id), copier(id)];

/** Gives a button that copies an id. Browsers allow that only on loopback or over TLS. */
export const copier = (id) =>
  isSecureContext &&
  el("button.copy", { type: "button", "data-copy": visible(id), "aria-label": `Copy ${id}`, title: "Copy" });

export const copierIfUnnamed = (id) => id && !nameOf(id) && copier(id);

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  await navigator.clipboard.writeText(target.dataset.copy);
  target.animate({ backgroundColor: ["var(--answered)", "transparent"] }, 900);
});
