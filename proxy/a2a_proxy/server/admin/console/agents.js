// The table of agents.

import { isBlocked } from "./blocks.js";
import { $, clipped, el, empty, faint, none, note, problem, sized, table, tag } from "./elements.js";
import { agentsIn, copier, listed, party, searched } from "./names.js";
import { drawSection } from "./section.js";
import { traffic } from "./traffic.js";
import { address, jump, only, view } from "./view.js";
import { number, shortened, sum } from "./words.js";

const FEW = 12;
const COLUMNS = ["Agent", "DID", "Trust", "Liveness", "Capabilities", "Calls", "Refused"];
// A score is never rounded up, since it could then seem to meet a threshold that it misses.
const SCORE = new Intl.NumberFormat([], { maximumFractionDigits: 4, roundingMode: "floor" });

const form = $("#search");

export function drawAgents() {
  const { find = "" } = view();
  form.hidden = !(find || listed.data?.total > FEW);
  if (form.dataset.applied !== find) form.elements.find.value = form.dataset.applied = find;
  drawSection("agents", find ? searched : listed, agentTable);
}

function agentTable({ local, items, total, registryError }) {
  const { find } = view();
  const isFound = ({ name, did }) => [name, did].some((text) => text.toLowerCase().includes(find.toLowerCase()));
  const agents = agentsIn({ local: find ? local.filter(isFound) : local, items });
  const cells = ({ did, own, record }) => [
    [jump("receipts", "name", only({ party: did }), party(did)), tags(did, own, record)],
    [el("code.faint", { title: did }, shortened(did, 22)), copier(did)],
    trust(record),
    record ? liveness(record, own) : faint(registryError ? "unknown" : "not registered"),
    Array.isArray(record?.capabilities) && record.capabilities.length
      ? clipped(record.capabilities.map(String).join(", "))
      : none(),
    tally(did, own, "calls"),
    tally(did, own, "refused"),
  ];
  return [
    registryError && problem(registryError),
    agents.length
      ? el(
          "div.scrolls",
          table(COLUMNS, agents, ({ did }) => did, cells),
        )
      : empty(`No agent's name or DID has “${find}”.`),
    total > items.length &&
      note(`These are the ${items.length} most trusted of ${number(total)}. Search to find another.`),
  ];
}

function tags(did, own, record) {
  const apply = {
    local: own && !own.gateway,
    gateway: own?.gateway,
    audit: own?.mode === "audit",
    blocked: isBlocked(did),
    "battle-tested": record?.isBattleTested === true,
  };
  return Object.keys(apply)
    .filter((name) => apply[name])
    .map((name) => [" ", tag(name)]);
}

function trust(record) {
  const score = record?.trustScore;
  if (typeof score !== "number") return faint("no score");
  return el("span", { title: score }, sized(el("i.meter"), score / 100), SCORE.format(score));
}

function liveness(record, own) {
  if (record.status !== "active") return el("span.key.refused", shortened(String(record.status), 20));
  if (!record.url) return faint(own?.url ? "no URL registered" : "only calls");
  return record.isLive ? el("span.key.answered", "live") : el("span.key.refused", "not live");
}

/** A local agent's own series have all its calls, and those where it is another's peer would count them again. */
function tally(did, own, name) {
  const isOwn = (each) => each.agent === own.name && !(each.side === "outbound" && each.peer === did);
  const series = traffic.data?.series.filter(own ? isOwn : (each) => each.peer === did) ?? [];
  const count = sum(series, (each) => each[name]);
  return count ? number(count) : none();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = address({ find: form.elements.find.value.trim() });
});
