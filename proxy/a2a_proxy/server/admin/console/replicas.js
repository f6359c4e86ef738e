// The replicas of local agents, as the proxy that serves the page sees them.

import { clipped, el, none, problem, table } from "./elements.js";
import { Feed } from "./feed.js";
import { drawOptional } from "./section.js";
import { number } from "./words.js";

const COLUMNS = ["Agent", "Replica", "State", "Cause", "Open calls"];

const replicas = new Feed(() => "replicas");

export function drawReplicas() {
  drawOptional("replicas", replicas, ({ items }) => {
    const all = items.flatMap(({ agent, replicas }) => replicas.map((replica) => ({ agent, ...replica })));
    return [
      items.map(
        ({ agent, lookupError }) =>
          lookupError && problem(`The replicas of ${agent} could not be looked up: ${lookupError}`),
      ),
      el(
        "div.scrolls",
        table(COLUMNS, all, ({ agent, name }) => `${agent} ${name}`, cells),
      ),
    ];
  });
}

const cells = ({ agent, name, state, cause, calls }) => [
  clipped(agent),
  el("code.cause", name),
  el(state === "up" ? "span.key.answered" : "span.key.refused", state),
  cause ? el("p.cause", cause) : none(),
  number(calls),
];
