// The table of agents.

import { el, faint, none, present, sized, table } from "./elements.js";
import { agents, feeds, party } from "./feeds.js";
import { link, only } from "./view.js";
import { number, shortened, sum } from "./words.js";

export function agentTable({ items, total }) {
  const rows = [...agents.values()].map((agent) => {
    const { did, own, record } = agent;
    const series = feeds.traffic.data?.series.filter((each) => each.peer === did || each.agent === own?.name) ?? [];
    const tally = (name) => (series.some((each) => each[name]) ? number(sum(series, (each) => each[name])) : none());
    const capabilities = Array.isArray(record?.capabilities) && record.capabilities.map(String).join(", ");
    return [
      [link(did, only(own ? { agent: own.name } : { caller: did }), party(did)), ...tags(agent)],
      el("code.faint", { title: did }, shortened(did, 28)),
      trust(record),
      liveness(record),
      capabilities ? shortened(capabilities, 60) : none(),
      tally("calls"),
      tally("refused"),
    ];
  });
  return [
    table(["Agent", "DID", "Trust", "Liveness", "Capabilities", "Calls", "Refused"], rows),
    total > items.length && el("p.note", `The ${items.length} most trusted of the registry's ${number(total)} agents.`),
  ];
}

function tags({ own, record }) {
  const apply = {
    local: own && !own.gateway,
    gateway: own?.gateway,
    audit: own?.mode === "audit",
    "battle-tested": record?.isBattleTested === true,
  };
  return Object.keys(apply).filter((tag) => apply[tag]).map((tag) => el("span.tag", tag));
}

function trust(record) {
  if (!present(record?.trustScore)) return faint("no score");
  return [sized(el("i.meter"), record.trustScore / 100), String(+record.trustScore.toFixed(1))];
}

function liveness(record) {
  if (!record) return faint("not registered");
  if (record.status !== "active") return el("span.key.refused", shortened(record.status, 20));
  if (!record.url) return faint("only calls");
  return record.isLive ? el("span.key.answered", "live") : el("span.key.refused", "not live");
}
